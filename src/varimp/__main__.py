from varimp.cli import main

main()
