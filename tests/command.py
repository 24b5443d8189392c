import json

from typer.testing import CliRunner

from streamr2.cli.commands import app


class Command:
    """Runs streamr2 in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def __call__(self, *arguments, input=None):
        return CliRunner().invoke(app, arguments, input=input, catch_exceptions=False)

    def score(self, *arguments, **options):
        return self("score", "--true", "y", "--pred", "p", *arguments, **options)

    def records(self, *arguments, **options):
        result = self.score(*arguments, "--format", "json", **options)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def refusal(self, *arguments):
        result = self.score(*arguments)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        return result.stderr
