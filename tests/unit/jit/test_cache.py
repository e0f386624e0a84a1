import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from streamrec.jit import cache
from streamrec.jit.machine_code import MachineCode

CODE = MachineCode(b"machine code", "entry", [], is_portable=True)
FILES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "inner/__init__.py": "",
    "inner/parts.py": "from ..constants import FACTOR as SCALE\n",
    "kernels.py": (
        "from streamrec.jit import kernel\n"
        "from shop.inner import (\n    parts,\n)\n"
        "@kernel\ndef scaled(x):\n    return x * parts.SCALE\n"
    ),
}


@pytest.mark.slow
def test_a_kernel_is_compiled_again_only_when_something_that_it_imports_changes(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "shop" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "shop" / name).write_text(text)

    def result_and_compiled():
        code = (
            "import structlog; structlog.configure(); import shop.kernels as k; print(k.scaled(3))"
        )
        path = os.pathsep.join([str(tmp_path), *sys.path])
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": path}
        output = subprocess.check_output([sys.executable, "-B", "-c", code], env=env)
        return int(output.split()[-1]), b"compiling" in output

    assert result_and_compiled() == (6, True)
    (tmp_path / "shop" / "unrelated.py").write_text("FACTOR = 7\n")
    assert result_and_compiled() == (6, False)
    (tmp_path / "shop" / "constants.py").write_text("FACTOR = 5\n")
    assert result_and_compiled() == (15, True)


def test_a_damaged_file_is_compiled_and_written_again(tmp_path):
    path, compile_ = tmp_path / "kernel", Mock(return_value=CODE)
    assert cache.load_or_compile(path, compile_) == CODE
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole.replace(b"machine", b"machina")):
        path.write_bytes(damaged)
        assert cache.load_or_compile(path, compile_) == CODE
    assert cache.load_or_compile(path, compile_) == CODE
    assert compile_.call_count == 4


def test_of_several_that_need_a_kernel_at_once_one_compiles_it(tmp_path):
    compile_ = Mock(side_effect=lambda: time.sleep(0.1) or CODE)
    with ThreadPoolExecutor(4) as pool:
        codes = list(pool.map(cache.load_or_compile, [tmp_path / "kernel"] * 4, [compile_] * 4))
    assert codes == [CODE] * 4
    assert compile_.call_count == 1


def test_a_kernel_that_cannot_be_stored_still_runs(tmp_path):
    assert cache.load_or_compile(tmp_path / "removed" / "kernel", lambda: CODE) == CODE


def test_code_that_holds_an_address_is_not_stored(tmp_path):
    compile_ = Mock(return_value=CODE._replace(is_portable=False))
    for _ in range(2):
        cache.load_or_compile(tmp_path / "kernel", compile_)
    assert compile_.call_count == 2


def test_folders_that_nobody_has_opened_for_a_month_are_removed(tmp_path):
    for name, days in (("old", 31), ("recent", 29)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "kernel.nbc").touch()
        os.utime(tmp_path / name, (0, time.time() - days * 86_400))
    cache.remove_unused(tmp_path)
    assert [folder.name for folder in tmp_path.iterdir()] == ["recent"]
