from mome.cli import main

main()
