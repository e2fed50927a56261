"""A rule for each sequence. Start with `find`.

`sites` finds a sequence's parts, and `knockouts` runs sets of them through the network. Then
`naming` and `families` name the sites, and `partners` counts pairs of them across the sequences.
"""
