-- Each patient with a pair in any study, in the split that their pairs carry. Two rows for one fail the check.
SELECT DISTINCT patient_key, split FROM pairs ORDER BY ALL
