from ggmstudy.cli import main

main()
