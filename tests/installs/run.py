"""Build every package, install it as users would, and run ``jobs.py`` in each fresh environment.

``make installs`` runs all the cases, and ``make installs ARGS="core git-uv"`` some. Everything
happens in a temporary folder, so nothing can be imported from the checkout by accident.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[2]
JOBS = Path(__file__).resolve().with_name("jobs.py")
DOWNSTREAM = ROOT / "docs/examples/implicit-factors"
UV = os.environ.get("UV", "uv")  # `uv run` says where it is
OLDEST, NEWEST = "3.11", "3.13"
PROJECTS = {
    project["name"]: project
    for path in ROOT.glob("packages/*/pyproject.toml")
    for project in [tomllib.loads(path.read_text("utf-8"))["project"]]
}
LEAKS = {"VIRTUAL_ENV", "PYTHONPATH", "NUMBA_CACHE_DIR", "GIT_DIR", "GIT_INDEX_FILE"}
EXTRAS = list(PROJECTS["lenticulum"]["optional-dependencies"])


class Case(NamedTuple):
    jobs: str
    wheel: str = ""  # a requirement, which the built wheels meet
    readme: str = ""  # or the README's one install command that matches this pattern
    python: str = OLDEST
    lowest: bool = False  # the declared floors, instead of the newest versions
    downstream: bool = False  # also the example of an outside package


# The slowest come first, so that the two workers finish together.
CASES = {
    "lowest": Case("solvers command", "lenticulum", lowest=True),
    "newest": Case(
        f"solvers command {' '.join(EXTRAS)}", f"lenticulum[{','.join(EXTRAS)}]", python=NEWEST
    ),
    "clone-pip": Case(" ".join(["command", *EXTRAS]), readme=r"^pip install \./"),
    "git-pip": Case("main command", readme=r"^pip install .*REPO"),
    "git-uv": Case("main command", readme=r"^uv pip install .*REPO", python=NEWEST),
    **{f"extra-{extra}": Case(extra, f"lenticulum[{extra}]", lowest=True) for extra in EXTRAS},
    "core": Case("core", "lenticulum-core", lowest=True, downstream=True),
    "mycelium": Case("graph", "lenticulum-mycelium", lowest=True),
    "distributions": Case("distributions", "lenticulum-distributions", lowest=True),
    "particles": Case("particles", "lenticulum-particles", lowest=True),
}


def call(*command, cwd, **variables):
    """The command's output. Variables that would lead it back to the checkout are dropped."""
    env = {name: value for name, value in os.environ.items() if name not in LEAKS} | variables
    return subprocess.run(
        command, cwd=cwd, env=env, check=True, capture_output=True, text=True, timeout=600
    ).stdout


def snapshot(clone):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    shutil.copytree(
        ROOT / "packages", clone / "packages", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "uv.lock", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        call("git", *arguments, cwd=clone)


def build(work):
    """uv builds each wheel from its sdist. The constraints lead each of our names to its wheel."""
    call(UV, "build", "--all-packages", "--out-dir", work / "dist", cwd=work / "clone")
    lines = []
    for name in PROJECTS:
        stem = name.replace("-", "_")
        (_sdist,) = work.glob(f"dist/{stem}-*.tar.gz")
        (wheel,) = work.glob(f"dist/{stem}-*.whl")
        lines.append(f"{name} @ {wheel.as_uri()}\n")
    (work / "wheels.txt").write_text("".join(lines), "utf-8")


def outside_needs(requirement):
    """Others' packages that one of ours declares, itself or through its siblings."""
    wanted = Requirement(requirement)
    if wanted.name not in PROJECTS:
        return [wanted]
    project = PROJECTS[wanted.name]
    optional = [need for extra in wanted.extras for need in project["optional-dependencies"][extra]]
    return [need for own in project["dependencies"] + optional for need in outside_needs(own)]


def install_wheels(case, work, home):
    # lowest-direct lowers only what the command names, so it names all that we declare.
    needs = outside_needs(case.wheel) if case.lowest else []
    resolution = "lowest-direct" if case.lowest else "highest"
    options = ["--resolution", resolution, "--constraints", work / "wheels.txt"]
    example = [DOWNSTREAM] if case.downstream else []
    call(UV, "pip", "install", *options, case.wheel, *map(str, needs), *example, cwd=home)
    check_floors(needs, home)


def check_floors(needs, home):
    """A floor that the resolver had to pass over has not been tested."""
    for package in json.loads(call(UV, "pip", "list", "--format=json", cwd=home)):
        floors = [
            Version(bound.version)
            for need in needs
            for bound in need.specifier
            if need.name == package["name"] and bound.operator == ">="
        ]
        if floors and Version(package["version"]) != max(floors):
            raise LookupError(f"the floor is {max(floors)}, but the lowest install is {package}")


def install_as_the_readme_says(case, work, home):
    readme = (ROOT / "README.md").read_text("utf-8").splitlines()
    lines = [line for line in readme if re.search(case.readme, line)]
    if len(lines) != 1:
        raise LookupError(f"{len(lines)} lines of the README match {case.readme}")
    venv = home / ".venv"
    path = os.pathsep.join([str(venv / "bin"), str(Path(UV).parent), os.environ["PATH"]])
    call(
        *("bash", "-c", lines[0]),
        cwd=work / "clone",
        REPO=f"git+{(work / 'clone').as_uri()}",
        VIRTUAL_ENV=str(venv),
        PATH=path,
        PIP_COMPILE="false",
    )


def interpreter(version):
    """uv finds or downloads a version, or fails. It sees only pyenv's selected one, so we ask."""
    try:
        return Path(call("pyenv", "prefix", version, cwd=ROOT).strip(), "bin/python")
    except (FileNotFoundError, subprocess.CalledProcessError):
        return version


def passes(name, work):
    case, home, start = CASES[name], work / name, time.monotonic()
    home.mkdir()
    python = home / ".venv/bin/python"
    try:
        seed = ["--seed"] if case.readme.startswith("^pip") else []
        call(UV, "venv", *seed, "--python", interpreter(case.python), cwd=home)
        (install_as_the_readme_says if case.readme else install_wheels)(case, work, home)
        call(python, "-I", JOBS, *case.jobs.split(), cwd=home)
        if case.downstream:
            call(python, "-I", DOWNSTREAM / "check.py", cwd=home)
    except (subprocess.SubprocessError, LookupError) as error:
        print(f"FAILED {name}: {error}\n{getattr(error, 'stderr', '')}", flush=True)
        return False
    print(f"ok {name:20} Python {case.python} {time.monotonic() - start:4.0f} s", flush=True)
    return True


def main(names):
    if unknown := set(names) - set(CASES):
        sys.exit(f"No case is named {', '.join(sorted(unknown))}. Choose from {', '.join(CASES)}.")
    with tempfile.TemporaryDirectory(prefix="lenticulum-installs-") as folder:
        work = Path(folder).resolve()
        try:
            snapshot(work / "clone")
            build(work)
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error}\n{error.stderr}")
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(lambda name: passes(name, work), names))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
