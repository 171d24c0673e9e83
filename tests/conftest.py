pytest_plugins = [
    "tests.support.servers",
    "tests.support.ledgers",
    "tests.support.services",
    "tests.support.gates",
    "tests.support.stripe_stand_in",
    "tests.support.billing",
]
