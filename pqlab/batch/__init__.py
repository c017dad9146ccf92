"""Studies: a YAML file becomes jobs, papermill executes them, and one report gathers what they found."""
