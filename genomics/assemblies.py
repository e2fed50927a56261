"""Which of the usual assemblies a file's positions fit, by the lengths of their chromosomes."""

from collections.abc import Mapping

# Peaks and promoters that were widened without clipping hang over a chromosome's end by less.
OVERHANG = 50_000
# A genome-wide file ends this near to the ends of most chromosomes. On real annotations and peak
# files the median gap is 0.03 to 0.33%, and for another species several times this.
_NEAR_END = 0.01
_HUMAN = [*range(1, 23), "x"]
_MOUSE = [*range(1, 20), "x"]
_FISH = [*range(1, 26)]
_FLY = ["2l", "2r", "3l", "3r", "x"]
# In kilobases, rounded up.
_KILOBASES = {
    "hg18 (NCBI36)": (_HUMAN, [
        247250, 242952, 199502, 191274, 180858, 170900, 158822, 146275, 140274, 135375, 134453,
        132350, 114143, 106369, 100339, 88828, 78775, 76118, 63812, 62436, 46945, 49692, 154914]),
    "hg19 (GRCh37)": (_HUMAN, [
        249251, 243200, 198023, 191155, 180916, 171116, 159139, 146365, 141214, 135535, 135007,
        133852, 115170, 107350, 102532, 90355, 81196, 78078, 59129, 63026, 48130, 51305, 155271]),
    "hg38 (GRCh38)": (_HUMAN, [
        248957, 242194, 198296, 190215, 181539, 170806, 159346, 145139, 138395, 133798, 135087,
        133276, 114365, 107044, 101992, 90339, 83258, 80374, 58618, 64445, 46710, 50819, 156041]),
    "hs1 (T2T-CHM13)": (_HUMAN, [
        248388, 242697, 201106, 193575, 182046, 172127, 160568, 146260, 150618, 134759, 135128,
        133325, 113567, 101162, 99754, 96331, 84277, 80543, 61708, 66211, 45091, 51325, 154260]),
    "mm9 (NCBI37)": (_MOUSE, [
        197196, 181749, 159600, 155631, 152538, 149518, 152525, 131739, 124077, 129994, 121844,
        121258, 120285, 125195, 103495, 98320, 95273, 90773, 61343, 166651]),
    "mm10 (GRCm38)": (_MOUSE, [
        195472, 182114, 160040, 156509, 151835, 149737, 145442, 129402, 124596, 130695, 122083,
        120130, 120422, 124903, 104044, 98208, 94988, 90703, 61432, 171032]),
    "mm39 (GRCm39)": (_MOUSE, [
        195155, 181756, 159746, 156861, 151759, 149589, 144996, 130128, 124360, 130531, 121974,
        120093, 120884, 125140, 104074, 98009, 95295, 90721, 61421, 169477]),
    "danRer10 (GRCz10)": (_FISH, [
        58872, 59544, 62386, 76626, 71716, 60273, 74083, 54192, 56893, 45575, 45108, 49230, 51781,
        51945, 47772, 55382, 53346, 51009, 48791, 55371, 45896, 39227, 46273, 42252, 36899]),
    "danRer11 (GRCz11)": (_FISH, [
        59579, 59641, 62629, 78094, 72501, 60271, 74283, 54305, 56460, 45421, 45485, 49183, 52187,
        52661, 48041, 55267, 53462, 51024, 48450, 55202, 45935, 39134, 46224, 42173, 37503]),
    "dm3 (BDGP5)": (_FLY, [
        23012, 21147, 24544, 27906, 22423]),
    "dm6 (BDGP6)": (_FLY, [
        23514, 25287, 28111, 32080, 23543]),
}  # fmt: skip
LENGTHS = {
    assembly: {str(key): 1000 * size for key, size in zip(keys, sizes, strict=True)}
    for assembly, (keys, sizes) in _KILOBASES.items()
}


def overruns(reach: Mapping[str, int], lengths: Mapping[str, int]) -> list[str]:
    """The chromosomes on which a file's last position lies past the end, furthest first."""
    beyond = {key: reach[key] - size for key, size in lengths.items() if key in reach}
    return sorted((key for key in beyond if beyond[key] > OVERHANG), key=lambda key: -beyond[key])


def holding(reach: Mapping[str, int]) -> list[str]:
    """The assemblies in which the file's positions could lie."""
    return [name for name, lengths in LENGTHS.items() if not overruns(reach, lengths)]


def filled(reach: Mapping[str, int]) -> list[str]:
    """The assemblies that hold the file, and most of whose chromosomes it fills to their ends."""

    def share(lengths: dict[str, int]) -> float:
        near = [reach.get(key, 0) > (1 - _NEAR_END) * size for key, size in lengths.items()]
        return sum(near) / len(near)

    return [name for name in holding(reach) if share(LENGTHS[name]) > 0.5]


def having(sizes: Mapping[str, int]) -> list[str]:
    """The assemblies whose chromosomes have just these lengths, however few are given."""

    def agrees(lengths: dict[str, int]) -> bool:
        gaps = [size - sizes[key] for key, size in lengths.items() if key in sizes]
        return bool(gaps) and all(0 <= gap < 1000 for gap in gaps)

    return [name for name, lengths in LENGTHS.items() if agrees(lengths)]
