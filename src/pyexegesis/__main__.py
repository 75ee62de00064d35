from pyexegesis.cli import main

main()
