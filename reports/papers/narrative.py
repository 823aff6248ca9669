"""The report's opening and closing text: its terms, the discussion and the references."""

from ..document import Heading, ItemList, Section, drop_empty_elements
from ..formatting import join_sentences
from .verdicts import Outcomes, Verdict

SUMMARY = (
    "Clustering splits points into groups. Lu & Cao speed up one method by ignoring distant pairs "
    "of points, and run it on two systems for many computers, Spark and Hadoop. Bhih et al. speed "
    "up another by first reducing the data's dimensions. We rebuilt both from the papers' text."
)
_LU_CAO_TERMS = [
    (
        "Affinity propagation (AP)",
        "picks some of the N points as exemplars, and assigns each other point to one. It passes "
        "two messages, a responsibility and an availability, along the edge between each pair of "
        "points, in iterations, until the exemplars stop changing. Damping mixes each message with "
        "its previous value. Dense AP uses all N² edges.",
    ),
    (
        "Similarity",
        "is minus the squared distance in the paper. Our unsquared variant uses minus the "
        "distance. The preference is a point's similarity to itself: a lower one gives fewer "
        "clusters.",
    ),
    (
        "Sim",
        "is what AP maximizes: the sum of each point's similarity to its exemplar. The paper does "
        "not say whether the exemplars' preferences count; we count them unless noted.",
    ),
    (
        "LAP, FSAP and FAP",
        "each drop edges. LAP, the paper's local AP, keeps those above a threshold. FSAP keeps "
        "each point's K nearest. FAP keeps those that bounds cannot prove useless.",
    ),
    (
        "Algorithm 1",
        "is the paper's LAP on Spark, which splits the edges into partitions for M workers. A "
        "shuffle moves them between partitions, and the lineage is Spark's record of past steps.",
    ),
]
_BHIH_TERMS = [
    (
        "EM",
        "(expectation-maximization) fits a Gaussian, called a component, to each cluster. Its "
        "shape is a covariance matrix, with a row and a column for each dimension.",
    ),
    (
        "PCA-EM",
        "is the paper's method. Principal component analysis (PCA) keeps the directions in which "
        "the data varies most, k-means makes initial clusters, and EM refines them.",
    ),
    (
        "The silhouette",
        "scores how much closer points are to their own cluster than to the next, from −1 to 1. "
        "The adjusted Rand index (ARI) scores agreement with known classes: 0 is chance, and 1 "
        "perfect.",
    ),
]
_OUR_TERMS = [
    (
        "A textbook version",
        "does what the paper describes, in plain NumPy. Our versions compute the same messages or "
        "densities, but skip work that cannot change them.",
    ),
    (
        "A projected time",
        "is extrapolated from part of a run. All others are measured. The papers' times come from "
        "other code on older hardware, so we compare only their ratios and growth.",
    ),
]
_REFERENCES = [
    (
        "W. Lu and P. Cao.",
        "Clustering Large Scale Data Set Based on Distributed Local Affinity Propagation on Spark. "
        "Beijing Jiaotong University.",
    ),
    (
        "A. A. Bhih, P. Johnson and M. Randles.",
        "EM Clustering Approach for Multi-Dimensional Analysis of Big Data Set. ISSN 2278-0181, "
        "4(1), 2015.",
    ),
    (
        "B. J. Frey and D. Dueck.",
        "Clustering by passing messages between data points. Science 315(5814), 972–976, 2007. "
        "The source of AP, as Lu & Cao cite it.",
    ),
    (
        "Y. Jia, J. Wang, C. Zhang and X.-S. Hua.",
        "Finding image exemplars using fast sparse affinity propagation. ACM Multimedia, 639–642, "
        "2008. The source of FSAP, as Lu & Cao cite it.",
    ),
    (
        "Y. Fujiwara, G. Irie and T. Kitahara.",
        "Fast algorithm for affinity propagation. IJCAI, 2011. The source of FAP, as Lu & Cao cite "
        "it.",
    ),
    (
        "The labeled data",
        "is from the UCI Machine Learning Repository, as scikit-learn bundles it: Iris (R. A. "
        "Fisher), Wine (M. Forina et al.), Breast Cancer Wisconsin (W. H. Wolberg, W. N. Street "
        "and O. L. Mangasarian) and Optical Recognition of Handwritten Digits (E. Alpaydin and C. "
        "Kaynak).",
    ),
]


def make_terms_section() -> Section:
    elements = drop_empty_elements(
        Heading("Lu & Cao"),
        ItemList(_LU_CAO_TERMS),
        Heading("Bhih et al."),
        ItemList(_BHIH_TERMS),
        Heading("This report"),
        ItemList(_OUR_TERMS),
    )
    return Section("terms", "Methods and terms", elements)


def make_discussion_section(outcomes: Outcomes) -> Section:
    def list_statements(*verdicts: Verdict) -> str:
        statements = [
            f"“{claim.statement}”" for claim in outcomes if outcomes[claim].verdict in verdicts
        ]
        return f"{'; '.join(statements)}." if statements else ""

    confirmed = list_statements(Verdict.HOLDS)
    refuted = list_statements(Verdict.FAILS)
    items = [
        ("What a reader can rely on.", confirmed),
        (
            "Where we disagree.",
            refuted
            and join_sentences(
                refuted, "These verdicts concern the papers' text: their code may have differed."
            ),
        ),
        (
            "What would settle the rest.",
            "Neither paper gives its data or its code. Lu & Cao's generator, their distance and "
            "FSAP's K, and Bhih et al.'s generator and their rule for PCA, would confirm or refute "
            "each of our hypotheses.",
        ),
        (
            "The limits of this study.",
            "Spark and Hadoop ran on the machine that is named above, in Python, so their times "
            "are mostly fixed costs and say little about a network. The intervals rest on a few "
            "repeats, and cover the seeds and short-term timing noise: not a machine's slow drift, "
            "another machine, or our reading of the papers. We settled the rules after seeing the "
            "runs, so each verdict comes with its numbers. We "
            "had the papers' text and tables, but not the values in their figures.",
        ),
        (
            "For someone with data to cluster.",
            "Try one process before a cluster. Prefer pruning that is proved exact to a threshold "
            "or a K, whose loss depends on the data. Before crediting EM with a result, count the "
            "points that it moved: with fewer points in a cluster than dimensions, the "
            "initialization decides.",
        ),
    ]
    return Section("discussion", "Discussion", [ItemList([item for item in items if item[1]])])


def make_references_section() -> Section:
    return Section("references", "References", [ItemList(_REFERENCES, is_numbered=True)])
