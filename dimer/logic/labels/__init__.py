"""A rule for each label of tracks or of a table. Start with `find`.

`parts` says which examples have each part, and `knockouts` runs them with some parts removed.
`levelwise` searches for the least sets, and `unseen` tests those on examples that were held out.
"""
