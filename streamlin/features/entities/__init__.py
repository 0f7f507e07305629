"""The past of each card, user or device that --entity names, as features."""
