# ruff: noqa: F821
# %% 1. No faster key exchange can save more than its share.
rows = samples.query("status == 'ok' and traced and not warmup")
exchange_ms = rows.filter(regex="_op_(keygen|derive|encaps|decaps)_ms").sum(axis=1)
saved_pct = 100 * exchange_ms / (rows.client_cpu_ms + rows.server_cpu_ms)
print(saved_pct.groupby([rows.group, rows.signature]).median().round())

# %% 2. Each peak is one more try of the signing loop, and each is lower than the last by about the same factor.
longest = signing.nlargest(1, "spread").signature.iloc[0]
times = rows.loc[rows.signature == longest, "server_op_sign_ms"].dropna()
for span, count in times[times <= times.quantile(0.9)].value_counts(bins=40, sort=False).items():
    print(f"{span.mid:6.2f} ms {'#' * round(300 * count / len(times))}")

# %% 3. The step also decrypts the record, parses the certificate and loads its public key.
parsing_ms = rows.client_step_read_certificate_ms - rows.client_op_verify_chain_ms
print(parsing_ms.groupby(rows.signature).median().round(3))
