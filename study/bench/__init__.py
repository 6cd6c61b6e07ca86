"""This package holds every benchmark. `commands` names them for `driftstudy bench`."""
