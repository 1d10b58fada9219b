from dhd.cli import main

main()
