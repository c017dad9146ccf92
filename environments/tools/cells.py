"""Runs the %%toolbox cells: one JSON string of Python a line. A NUL and a verdict follow each cell's output."""

import ast
import json
import logging
import sys
import traceback
import warnings
from typing import Any

# The two versions differ on purpose; the tests check that they work together.
warnings.filterwarnings("ignore", "liboqs version")
logging.disable(logging.INFO)
names: dict[str, Any] = {"__name__": "__main__"}

for line in sys.stdin:
    try:
        body = ast.parse(json.loads(line), "<cell>").body
        last = [body.pop()] if body and isinstance(body[-1], ast.Expr) else []
        exec(compile(ast.Module(body, []), "<cell>", "exec"), names)
        exec(compile(ast.Interactive(last), "<cell>", "single"), names)
        print("\0ok", end="", flush=True)
    except Exception as error:
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        traceback.print_exception(error.with_traceback(frames), file=sys.stdout)
        print("\0no", end="", flush=True)
