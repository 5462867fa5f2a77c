from paintonce.cli import main

main()
