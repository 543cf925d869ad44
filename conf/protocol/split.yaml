# One fixed split: protocol.enroll=[1,2] protocol.probe=[3], by protocol.column.
name: split
