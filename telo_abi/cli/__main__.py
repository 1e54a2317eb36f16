from telo_abi.cli import main

main(prog_name="telo-py")
