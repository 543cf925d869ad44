# gazebio's narrow ResNet-10, or the backbone of `model.start`. `backbone._target_=my.Backbone` selects your own class.
_target_: null
