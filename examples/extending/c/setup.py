from setuptools import Extension, setup

import ocofast as oco

setup(ext_modules=[Extension("from_c", ["from_c.c"], include_dirs=[oco.get_include()])])
