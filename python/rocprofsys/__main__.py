from omnitrace._launcher import main

main()
