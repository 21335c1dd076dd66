"""What is compiled, when, and for which CPU. Each test has processes of its own."""

import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import run_python

import axonal
from axonal.engine.cpu.codegen.target import instruction_set

FIT = """
import warnings, numpy as np, axonal
from numba.core import event
warnings.simplefilter("ignore")
def fit(inputs=4, classes=3, **settings):
    X = np.random.default_rng(0).standard_normal((300, inputs))
    with event.install_recorder("numba:run_pass") as recorder:
        model = axonal.MLPClassifier(max_iter=2, random_state=0, **settings)
        model.fit(X, np.arange(300) % classes).predict(X)
    return bool(recorder.buffer), model.loss_
"""


@pytest.fixture
def copied_package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(Path(axonal.__file__).parent, tmp_path / "axonal", ignore=ignored))


def test_two_first_runs_at_once_fill_a_cache_that_serves_any_architecture(tmp_path):
    def run(code):
        return run_python(FIT + code, NUMBA_CACHE_DIR=str(tmp_path)).stdout

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, ["print(fit()[1])"] * 2)
    later = run("""
print(fit()[1])
for sizes in [(100,), (1,), (3, 700, 16), (64, 64, 64, 64), ()]:
    compiled, _ = fit(1 + 9 * len(sizes), 3 + len(sizes), hidden_layer_sizes=sizes, alpha=0.3)
    assert not compiled, sizes
assert fit(activation="tanh")[0]
""")
    assert first == second == later


def test_damaged_cache_files_are_compiled_again(tmp_path):
    def run():
        return run_python(FIT + "print(*fit())", NUMBA_CACHE_DIR=str(tmp_path)).stdout.split()

    _, loss = run()
    damages = [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[::-1]]
    indices, kernels = (sorted(tmp_path.rglob(pattern)) for pattern in ("*.nbi", "*.nbc"))
    for file, damage in zip(indices[:3] + kernels[-3:], 2 * damages, strict=True):
        file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [["True", loss], ["False", loss]]


def test_an_edit_never_runs_from_a_stale_cache(copied_package):
    code = (
        FIT
        + """
assert "site-packages" not in axonal.__file__
cpu, array = (fit(activation="leaky_relu", executor=name)[1] for name in ("cpu", "array"))
print(round(cpu, 9), abs(cpu - array) < 1e-9)
"""
    )
    edits = [
        ("formulas/activations.py", "np.maximum(x, _LEAK * x)", "np.maximum(x, _LEAK + x)"),
        (
            "engine/cpu/codegen/functions.py",
            '"subtract": operator.sub',
            '"subtract": lambda a, b: a - b * 0.9',
        ),
    ]
    seen = [run_python(code, PYTHONPATH=str(copied_package.parent)).stdout.split()]
    for name, old, new in edits:
        file = copied_package / name
        file.write_text(file.read_text().replace(old, new))
        seen.append(
            run_python(
                code, PYTHONPATH=str(copied_package.parent), PYTHONDONTWRITEBYTECODE="1"
            ).stdout.split()
        )
    assert [agrees for _, agrees in seen] == ["True", "True", "False"]
    assert len({loss for loss, _ in seen}) == 3


def test_with_no_writable_folder(copied_package, tmp_path):
    # A file in the way stops root too, which permissions would not.
    for folder in [*(f.parent for f in copied_package.rglob("__init__.py")), tmp_path]:
        (folder / "__pycache__").touch()
    blocked = str(tmp_path / "__pycache__")
    run_python(
        FIT + "assert fit()[1] < 2",
        PYTHONPATH=str(tmp_path),
        HOME=blocked,
        XDG_CACHE_HOME=blocked,
        NUMBA_CACHE_DIR=blocked,
    )
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_is_told_of_compiling_once(tmp_path):
    code = (
        FIT
        + """
import os, sys
reader, writer = os.openpty()
sys.stderr = open(writer, "w", buffering=1)
fit()
print("end", file=sys.stderr)
seen = b""
while b"end" not in seen:
    seen += os.read(reader, 999)
print(seen.count(b"compiling"))
"""
    )
    assert [run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)] == [
        "1\n",
        "0\n",
    ]


TARGETS = {"avx2": ("haswell", "+avx2,+fma"), "generic": ("generic", ""), "neon": ("generic", "")}


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 CPUs")
@pytest.mark.parametrize("name", TARGETS)
def test_kernels_for_other_cpus(name):
    """NEON's lanes and tile shapes are compiled to x86 here."""
    if name == "avx2" and instruction_set().vector_bytes < 32:
        pytest.skip("this CPU cannot run AVX2")
    parts = "kernels.py", "functions.py", "grids.py::test_any_window"
    files = [str(Path(__file__).with_name(f"test_{part}")) for part in parts]
    chosen = (
        "float32 or softmax or cut or window" if name == "neon" else "not bfloat16 and not gated"
    )
    code = f"""
        import sys, pytest
        from axonal.engine.cpu.codegen import target
        if {name!r} == "neon":
            target.INSTRUCTION_SETS["generic"] = target.INSTRUCTION_SETS["neon"]
        assert target.instruction_set() == target.INSTRUCTION_SETS[{name!r}]
        options = ["-qx", "-n", "0", "-p", "no:cacheprovider", "-k", {chosen!r}]
        sys.exit(pytest.main([*options, *{files!r}]))
    """
    cpu, features = TARGETS[name]
    assert (
        " passed"
        in run_python(code, timeout=400, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features).stdout
    )


def test_importing_axonal_and_asking_for_help_load_nothing_heavy():
    run_python(
        "import sys, axonal.cli.main; assert not {'numpy', 'numba', 'sklearn'} & set(sys.modules)"
    )
