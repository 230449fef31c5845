"""The append-only, hash-chained log of who did what.

events, log                      the kinds of record, and appending one
chain, signing, assertions       the hashes and seals, the desk's signatures, and passkeys'
filters, selection, executions   finding records, and the executed calls that they tell of
exports                          the signed downloads
verification, contents           checking the stored log, and the rows that it sealed
offline                          checking a download, without a database
ledger, reconciliation, signers  what the records alone show: who asked, approved and signed
"""
