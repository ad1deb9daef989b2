from ganbound.cli.app import main

main()
