pytest_plugins = ["tests.support.servers", "tests.support.ledgers", "tests.support.services", "tests.support.gates"]
