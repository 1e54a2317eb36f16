# An SDK with no way to make a uint or a duration still evaluates these, which shows their classes.
kind: Python.Samples
metadata:
  name: samples
uint: !cel "uint(0)"
duration: !cel "duration('0s')"
