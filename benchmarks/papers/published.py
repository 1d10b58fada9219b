"""The papers' figures, in percent."""

# fmt: off
# Tables 1, 2 and 5 of Shen, Ji, Ma and Gao (AISTATS 2024), in the order of the tasks in `domains`.
OFFICE_31_ACCURACY = {
    "NLL-OT":    (85.5, 95.1, 98.7, 88.8, 64.6, 66.7),
    "NLL-KL":    (86.8, 94.8, 98.7, 89.4, 65.1, 67.1),
    "HD-SHOT":   (83.1, 95.1, 98.1, 86.5, 66.1, 68.9),
    "SD-SHOT":   (83.7, 95.3, 97.1, 89.2, 67.9, 71.1),
    "DINE":      (86.8, 96.2, 98.6, 91.6, 72.2, 73.3),
    "Double head":      (92.6, 97.3, 99.2, 92.0, 73.9, 73.8),
    "Double head + KD": (93.8, 98.4, 100.0, 93.8, 74.0, 75.6),
    "Double head + SL": (93.2, 97.7, 100.0, 92.5, 73.9, 74.4),
    "MDD, whole source": (94.5, 98.4, 100.0, 93.5, 74.6, 74.2),
}
OFFICE_31_FORGETTING = {
    "NLL-OT":  (4.53, 3.14, 2.73, 4.30, 6.17, 5.11),
    "NLL-KL":  (4.37, 2.99, 2.48, 4.02, 5.94, 4.99),
    "HD-SHOT": (5.12, 4.01, 3.98, 4.87, 7.80, 5.56),
    "SD-SHOT": (5.31, 4.54, 4.03, 4.85, 7.88, 5.72),
    "DINE":    (3.81, 2.16, 1.50, 3.32, 5.08, 3.98),
    "Double head": (1.97, 1.03, 0.98, 1.55, 3.72, 2.96),
}
DIGIT_ACCURACY = {
    "DANN":     (58.8, 60.6),
    "CDAN":     (59.2, 62.3),
    "HRN-DANN": (78.1, 69.1),
    "HRN-CDAN": (80.3, 73.4),
}

# Tables 8 to 15 of the supplement to Yang et al. (ECCV 2022), on VisDA-C. Pairs are online and one-pass accuracy.
HR_NET = {"ConDA": (None, 84.6), "Continual CroDoBo": (80.0, 85.1), "CroDoBo": (82.9, 86.8)}
RESNET_101 = {"Tent": (62.1, None), "Continual CroDoBo": (74.0, 75.4), "CroDoBo": (79.4, 84.0)}
ORDERS = {"CDAN": (62.3, 61.0, 61.9, 61.6, 61.9), "CroDoBo": (79.4, 78.6, 79.6, 79.2, 79.4)}
VARIANTS = {
    "CroDoBo": (79.4, 84.0), "MixMatch on one": (74.3, None), "MixMatch on all": (71.6, None),
    "λ = 0.1": (74.9, 80.2), "λ = 0.5": (78.7, 83.4), "λ = 0.8": (78.5, 83.6), "λ = 1": (78.4, 83.5),
    "τ = 0.5": (75.0, 80.9), "τ = 0.6": (76.7, 81.7), "τ = 0.7": (77.3, 82.6), "τ = 0.8": (77.9, 82.8),
    "τ = 0.9": (78.4, 83.4),
}
SOURCES = {"One source": (79.4, 84.0), "Two sources": (84.0, 87.8)}
# Online accuracy without augmentation, and with it.
ALIGNING = {
    "DAN": (57.8, 68.4), "CORAL": (66.7, 72.1), "DANN": (49.0, 49.9),
    "ENT": (55.8, 46.1), "MDD": (60.4, 67.0), "CDAN": (62.3, 62.8),
}
# fmt: on
