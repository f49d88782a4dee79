"""Written by stage: Python reads no .pth file in a folder of PYTHONPATH by itself."""

import os
import site
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

here = os.path.dirname(__file__)
site.addsitedir(here)

# This module hides any other of its name.
hidden = PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(here) + 1 :])
if hidden and hidden.loader:
    hidden.loader.exec_module(module_from_spec(hidden))
