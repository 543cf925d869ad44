# Each session in turn is the probe set, and the other sessions are enrolled.
name: session
