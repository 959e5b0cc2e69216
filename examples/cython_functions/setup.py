"""Install with `pip install --no-build-isolation .`, beside pyautograd, Cython and setuptools."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import pyautograd

include = [pyautograd.get_include()]
module = Extension("cython_functions", ["cython_functions.pyx"], include_dirs=include)

setup(
    name="cython-functions",
    version="1.0",
    ext_modules=cythonize([module], include_path=include, build_dir="build"),
)
