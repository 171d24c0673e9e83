"""The `quota-ledger` command. It is installed with the library, whose users may not have the rest."""

import sys


def main() -> None:
    try:
        from quota_ledger_api.cli.main import run

        run()
    except ModuleNotFoundError as error:
        print(
            f"The quota-ledger command needs the `service` extra ({error.name} is missing). "
            "Install quota-ledger[service].",
            file=sys.stderr,
        )
        sys.exit(2)


if __name__ == "__main__":
    main()
