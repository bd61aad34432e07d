from recokit.cli import main

main()
