from axonal.cli.main import main

main()
