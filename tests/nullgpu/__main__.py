"""Run Python on two null GPUs, or on NULL_GPUS of them: python tests/nullgpu -m gnnbench doctor"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path[0] = str(Path(__file__).resolve().parents[1])
import nullgpu  # noqa: E402

with TemporaryDirectory() as folder:
    variables = nullgpu.environment(Path(folder), os.environ.get("NULL_GPUS", 2))
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))
    sys.exit(subprocess.run([sys.executable, *sys.argv[1:]], env=os.environ | variables).returncode)
