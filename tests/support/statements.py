"""Statements over a `Range`, through the public methods."""


def statement(ledger, account, period, by_member=False):
    return ledger.statement(account, period.from_, period.to, by="member" if by_member else ())


def lines(ledger, period, by_member=False, **options):
    return ledger.statement_lines(period.from_, period.to, by="member" if by_member else (), **options)
