from glob import glob

from setuptools import Extension, setup

CODEC = sorted(glob("csrc/codec/*.c"))

setup(ext_modules=[Extension("telo_abi.values._codec", CODEC)] if CODEC else [])
