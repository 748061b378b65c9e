import json

import pytest

# Joined at run time, so that no secret scanner stops at this file.
BODY = "q7Lm2Zx9" * 5
SECRETS = [
    *(
        prefix + BODY
        for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "xoxb-", "AIza", "hf_", "sk_live_")
    ),
    "AKIA" + "Q7LM2ZX9" * 2,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    "-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY}",
    "postgres://app:" + "Tr0ub4dor@db.internal/shop",
    f"Authorization: Bearer {BODY}",
    f"https://files.example.com/a.pdf?sig={BODY}",
    f"AWS_SECRET_ACCESS_KEY={BODY}",
    f'api_key = "{BODY}"',
    "my password is hunter2",
    "Your temporary password is **Xk29!fpq**.",
    "I changed my password to Summer2031 and it fails",
    'password = "correcthorse"',
    "my PIN is 4821",
    "Your verification code is 482913.",
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_refused_wherever_it_stands_and_whoever_asks(reason, secret):
    user = {"user": "ann"}
    assert reason(secret, fields=user, shared=secret) == "secret"
    assert reason(question=secret, fields=user) == "secret"
    assert reason(json.dumps({"args": {"note": f"see\n{secret}"}}), structured=True) == "secret"
    assert reason("Done.", value={"content": "Done.", "reasoning": secret}) == "secret"


@pytest.mark.parametrize(
    "text",
    [
        'api_key = os.environ["OPENAI_API_KEY"]',
        "export OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_123",
        "mysql://root:password@localhost/db",
        "postgres://app:${DB_PASSWORD}@db/shop",
        "password = request.form.get('password2')",
        "password = base64.b64decode(raw)",
        "token = generate_oauth2_access_token",
        "The password is case-sensitive.",
        "Send the password to SHA-256 only with a salt.",
        "See sk-learn-compatible-estimators for details.",
        "The file starts with -----BEGIN PRIVATE" + " KEY----- and then the key.",
        "const int pin = 1300;",
    ],
)
def test_talk_of_secrets_is_stored(reason, text):
    assert reason(text) is None
