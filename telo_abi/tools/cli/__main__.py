from telo_abi.tools.cli import main

main(prog_name="telo-py")
