import json
import os
import subprocess
import sys

import pytest

KERNELS = 16
MODULE = "from streamrec.jit import kernel\n" + "".join(
    f"@kernel\ndef add_{at}(x: int) -> int:\n    return x + {at}\n" for at in range(KERNELS)
)
# The main process compiles nothing until the other has stored a kernel.
SCRIPT = """
import json, time, shop
from streamrec.jit import cache, dispatch, parallel

compile_kernel, compiled, runs = dispatch.compile_kernel, [], []

def after_another(function, *arguments):
    while not any(map(cache.is_stored, cache.folder_of("shop").iterdir())):
        time.sleep(0.05)
    compiled.append(function.__name__)
    return compile_kernel(function, *arguments)

dispatch.compile_kernel = after_another
kernels = [one for name, one in vars(shop).items() if name.startswith("add_")]
parallel._process_count = lambda _: 2
parallel.compile_together(lambda: runs.append([add(100) for add in kernels]))
print(json.dumps([runs, len(compiled)]))
"""


@pytest.mark.slow
def test_missing_kernels_are_found_by_a_trial_run_and_shared_out(tmp_path):
    (tmp_path / "shop.py").write_text(MODULE)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": path}

    def runs_and_compiled():
        command = [sys.executable, "-c", SCRIPT]
        return json.loads(subprocess.check_output(command, env=env, timeout=120))

    sums = list(range(100, 100 + KERNELS))
    runs, compiled = runs_and_compiled()
    assert runs == [[0] * KERNELS, sums]
    assert compiled < KERNELS
    assert runs_and_compiled() == [[sums], 0]
