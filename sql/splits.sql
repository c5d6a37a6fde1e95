-- Each patient with a pair, in the split that their pairs carry. Two rows for one patient fail the check.
SELECT patient_key, split FROM field_pairs
UNION
SELECT patient_key, split FROM photo_pairs
ORDER BY ALL
