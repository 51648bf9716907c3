from ranklaw.cli import main

main()
