"""Write a dbt project for a schema of the cluster, and run dbt on it in this process."""

import json

from dbt.adapters.factory import reset_adapters
from dbt.cli.main import dbtRunner


class Project:
    def __init__(self, folder, lake, files, settings=None, **profile):
        self.folder, self.lake = folder, lake
        host, port = lake.cluster.address.split(":")
        target = {"type": "weir", "host": host, "port": int(port), "schema": lake.schema, "threads": 2}
        project = {"name": "shop", "profile": "shop", "flags": {"send_anonymous_usage_stats": False}}
        self.write(
            {
                "profiles.yml": {"shop": {"target": "test", "outputs": {"test": target | profile}}},
                "dbt_project.yml": project | (settings or {}),
                **files,
            }
        )

    def write(self, files):
        """A file's content is its text, or else data to write as YAML."""
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def attempt(self, *arguments):
        """The result of each node, by its name. The warnings go to `self.warnings`."""
        self.warnings = []

        def note(event):
            if event.info.level == "warn":
                self.warnings.append(event.info.msg)

        folders = ["--project-dir", self.folder, "--profiles-dir", self.folder]
        outcome = dbtRunner(callbacks=[note]).invoke([*map(str, [*arguments, *folders])])
        reset_adapters()
        if outcome.exception:
            raise outcome.exception
        return {it.node.name: it for it in getattr(outcome.result, "results", [])}

    def run(self, *arguments):
        results = self.attempt(*arguments)
        failures = [it.message for it in results.values() if it.status not in {"success", "pass"}]
        assert not failures, failures
        return results


def model(sql, **config):
    return f"{{{{ config({', '.join(f'{name}={it!r}' for name, it in config.items())}) }}}}\n{sql}"
