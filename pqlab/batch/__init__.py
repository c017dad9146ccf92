"""Studies: a YAML file becomes jobs, papermill executes them, and one report gathers what they found."""

import sys

# Where JupyterLab is installed, jsonschema imports this optional checker of IRIs. It is slow to load, in the runner
# and again in each kernel, and neither notebooks nor charts hold an IRI.
SLOW_IMPORT = "rfc3987_syntax"
sys.modules.setdefault(SLOW_IMPORT, None)  # type: ignore[arg-type]
