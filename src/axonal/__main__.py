from axonal.cli.main import app

app(prog_name="axonal")
