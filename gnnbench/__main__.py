from gnnbench.cli import main

main()
