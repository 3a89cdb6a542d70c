from benchmarks.amounts import main

main()
