"""Runs a GitHub workflow on this machine, with the real shell steps of the action that it uses.

Usage: run_workflow.py WORKFLOW ACTION_FOLDER EVENT

Folders under ./github stand in for GitHub's services: `repository` for a checkout, `artifacts`
and `cache`. Each job has a fresh workspace. Anything that is not modelled is an error.
"""

import glob
import graphlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

GITHUB = Path("github").absolute()
WORKFLOW, ACTION, EVENT = Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3]
RUN_ID = str(time.time_ns())
OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "cancelled()": "False"}
TOKEN = re.compile(r"'[^']*'|cancelled\(\)|&&|\|\||[=!]=|[!()]|[\w.-]+")


def evaluate(expression, context):
    def translate(token):
        if token in OPERATORS or token[0] in "'=!()":
            return OPERATORS.get(token, token)
        assert token in context or token.startswith("steps."), f"unknown name {token}"
        return repr(context.get(token, ""))

    assert not TOKEN.sub("", expression).strip(), expression
    return eval("".join(map(translate, TOKEN.findall(expression))).strip())


def expand(value, context):
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda m: expand(evaluate(m[1], context), {}), text)


def cache_entry(key):
    return GITHUB / "cache" / (key.replace("/", "%") + ".tar")


class Job:
    def __init__(self, name):
        self.folder = GITHUB / "jobs" / name
        # Every job has the same paths, as on machines of one kind.
        self.temp, self.workspace = GITHUB / "temp", GITHUB / "workspace"
        for folder in self.folder, self.temp, self.workspace:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        self.path = os.environ["PATH"]

    def steps(self, steps, context):
        succeeded = True
        for step in steps:
            condition = step.get("if", "'always'").removeprefix("${{").removesuffix("}}")
            if not (succeeded or "cancelled()" in condition) or not evaluate(condition, context):
                continue
            title = step.get("name") or step.get("uses")
            print("step:", title, flush=True)
            run = self.shell if "run" in step else self.action
            outputs = run(step, context)
            if outputs is None:
                succeeded = False
                print("failed step:", title, flush=True)
            own = f"steps.{step.get('id')}"
            context[f"{own}.outcome"] = "failure" if outputs is None else "success"
            context.update({f"{own}.outputs.{k}": v for k, v in (outputs or {}).items()})
        return succeeded

    def shell(self, step, context):
        assert step["shell"] == "bash" and "${{" not in step["run"], step
        files = {name: self.folder / name for name in ("OUTPUT", "PATH", "STEP_SUMMARY")}
        files["OUTPUT"].write_text("")
        files["PATH"].write_text("")
        variables = {
            **os.environ,
            **{f"GITHUB_{name}": str(file) for name, file in files.items()},
            **{name: expand(value, context) for name, value in step.get("env", {}).items()},
            "GITHUB_ACTION_PATH": str(ACTION),
            "GITHUB_EVENT_NAME": EVENT,
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": RUN_ID,
            "PATH": self.path,
            "RUNNER_TEMP": str(self.temp),
        }
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        if subprocess.run(command, env=variables, cwd=self.workspace).returncode:
            return None
        self.path = ":".join([*files["PATH"].read_text().splitlines(), self.path])
        return dict(line.split("=", 1) for line in files["OUTPUT"].read_text().splitlines())

    def action(self, step, context):
        given = {name: expand(value, context) for name, value in step.get("with", {}).items()}
        owner, name = step["uses"].split("@")[0].split("/", 1)
        if owner == "actions":
            return getattr(self, re.sub("[-/]", "_", name))(given)
        action = yaml.safe_load((ACTION / "action.yml").read_text())
        inputs = {name: spec["default"] for name, spec in action["inputs"].items()}
        assert given.keys() <= inputs.keys(), given
        inner = {f"inputs.{name}": value for name, value in (inputs | given).items()}
        return {} if self.steps(action["runs"]["steps"], inner | {"runner.arch": "X64"}) else None

    def checkout(self, given):
        place = self.workspace / given.get("path", "")
        shutil.copytree(GITHUB / "repository", place, symlinks=True, dirs_exist_ok=True)
        return {}

    def upload_artifact(self, given):
        """Modes are lost, as they are on GitHub."""
        path, artifact = Path(given["path"]), GITHUB / "artifacts" / given["name"]
        files = list(path.iterdir()) if path.is_dir() else list(filter(Path.exists, [path]))
        assert files or given.get("if-no-files-found") == "ignore", given
        for file in files:
            artifact.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, artifact / file.name)
        return {}

    def download_artifact(self, given):
        if "pattern" in given:
            assert given["merge-multiple"] == "true", given
            for artifact in GITHUB.glob(f"artifacts/{given['pattern']}"):
                shutil.copytree(artifact, given["path"], dirs_exist_ok=True)
            return {}
        artifact = GITHUB / "artifacts" / given["name"]
        if not artifact.exists():
            return None
        shutil.copytree(artifact, given["path"], dirs_exist_ok=True)
        return {}

    def cache_restore(self, given):
        start = cache_entry(given.get("restore-keys", given["key"])).stem
        entries = sorted(GITHUB.glob(f"cache/{start}*"), key=os.path.getmtime)
        if not entries:
            return {}
        subprocess.run(["tar", "-Pxf", entries[-1]], check=True)
        key = entries[-1].stem.replace("%", "/")
        return {"cache-matched-key": key, "cache-hit": str(key == given["key"]).lower()}

    def cache_save(self, given):
        entry = cache_entry(given["key"])
        if entry.exists():
            print("cache: the key is taken, so nothing was saved", flush=True)
            return {}
        entry.parent.mkdir(exist_ok=True)
        subprocess.run(["tar", "--posix", "-Pcf", entry, *glob.glob(given["path"])], check=True)
        return {}


def main():
    shutil.rmtree(GITHUB / "artifacts", ignore_errors=True)
    failed = set()
    workflow = yaml.safe_load(WORKFLOW.read_text())
    jobs = workflow["jobs"]
    variables = {f"env.{name}": value for name, value in workflow.get("env", {}).items()}
    needs = {name: [job["needs"]] if "needs" in job else [] for name, job in jobs.items()}
    for name in graphlib.TopologicalSorter(needs).static_order():
        job = jobs[name]
        assert job.get("if") in (None, "${{ !cancelled() }}"), job
        if job.get("needs") in failed and "if" not in job:
            failed.add(name)
            continue
        matrix = job.get("strategy", {}).get("matrix", {})
        for values in itertools.product(*matrix.values()):
            context = variables | {f"matrix.{key}": value for key, value in zip(matrix, values)}
            words = (re.sub(r"^(\d+)/\d+$", r"\1", value) for value in values)
            title = "-".join([name, *(Path(word).stem for word in words)])
            succeeded = Job(title).steps(job["steps"], context)
            print(f"job {title}: {'passed' if succeeded else 'failed'}", flush=True)
            if not succeeded and expand(job.get("continue-on-error"), context) != "true":
                failed.add(name)
    return 1 if failed else 0


sys.exit(main())
