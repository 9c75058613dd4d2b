use super::values::STAND_IN;
use super::{Format, Originals, Unmasked};

fn mask(format: Format, text: &str) -> String {
    String::from_utf8(format.mask(text.as_bytes())).unwrap()
}

fn edit(format: Format, host: &str, change: impl Fn(&str) -> String) -> (String, bool) {
    let shown = mask(format, host);
    let originals =
        Originals { base: host.as_bytes(), shown: shown.as_bytes(), meant: host.as_bytes() };
    let Unmasked { text, spoils_secrets } = format.unmask(change(&shown).as_bytes(), &originals);
    (String::from_utf8(text).unwrap(), spoils_secrets)
}

const WITH_SECRETS: &[(Format, &str)] = &[
    (Format::Dotenv, "\u{feff}A=hush\r\nexport B = 'hush' # was c=hush\r\nC: hush\rD=x hush\n"),
    (Format::Dotenv, "A=\"one\nhush=\ntwo\"\nB=\"x\"hush\nC=`hush`\nD='open hush\nE=x#hush"),
    (Format::Dotenv, "KEY=-----BEGIN\nhush+1\nhushAbCd9Z==\n#OLD=hush\n# the password is hush\n"),
    (
        Format::Dotenv,
        "A=pg://me:hu/sh-hush@localhost/db\nB=https://hush.example.com/\nC=http://localhost/?token=hush",
    ),
    (Format::Dotenv, "A=/hush+Ab9cDeFg\nSECRET_MODE=hush\nB=${A:-hush}\n"),
    (
        Format::Shell,
        "export A=1 B=hush; [ -e x ] && C=$(echo 'hush')\nlogin --password hush\nx hush9a1b\n",
    ),
    (Format::Shell, "cat >x <<-'END'\nhush\nEND\ncurl -H \"Authorization: Bearer hush\" # a=hush"),
    (
        Format::Npmrc,
        "//example.com/:_authToken = hush\n_password=\"a;hush\"\n; _auth=hush\nregistry=https://me:hush@example.com/ # a=hush",
    ),
    (
        Format::Settings,
        r#"{"env":{"A":"hush"},"permissions":{"allow":["Bash(API_KEY=hush npm test:*)"]}}"#,
    ),
    (
        Format::GitConfig,
        "[remote \"a\"]\nurl = https://me:hush@example.com/a\n# url = https://me:hush@example.com\n",
    ),
    (
        Format::GitConfig,
        "[url \"https://hush1a2b3c@example.com/\"]\ninsteadOf = x\n[http]\nextraHeader = \"A: \\\nhush\"\n[github] token=hush",
    ),
    (Format::GitConfig, "[credential]\nhelper = \"!f() { echo password=hush; }; f\"\n"),
    (
        Format::GitConfig,
        "[gitlab]\npat = hush\n[hub]\nid = ghp_hush0a1b2c3d4e5f6g7h8i9j\n[http]\nproxy = me:hush@example.com:80\n",
    ),
    (
        Format::Settings,
        r#"{"permissions":{"allow":["Bash(DB_PASS=hush npm test)","Bash(MYSQL_PWD=hush mysql)",
            "Bash(curl -u me:hush https://example.com)","Bash(db --password hush)","Bash(docker login -p hush)"]}}"#,
    ),
    (
        Format::Dotenv,
        "MOUNT_OPTIONS=user=me,password=hush\nDB_CONNECTION=db:1,ssl=false,pwd=hush\nA=pg://${U}:hush24@localhost/a\n",
    ),
    (Format::Dotenv, "mongoURI=hush\nA= #hush\nB= # was b=hush\nC=${PASS:-hush}\nD=${hush:-1}\n"),
    (Format::Shell, "mkdir -p a; db -p hush; uv publish -p hush; db set -p hush\n"),
    (
        Format::Shell,
        "A=\"$(db -p hush)\"\nB=\"$(a)hush\"\nC=$(echo hush)\nD=\"$(a)/$(echo hush9a1b)\"\n",
    ),
    (Format::Dotenv, "hushK9mQ2vLp8: prod\ndbConnection=me/hush\nDB_OPTIONS=[\"-p\",\"hush\"]\n"),
    (
        Format::Settings,
        r#"{"permissions":{"allow":["Bash(mysql -phush29fLq8Zr app)","Bash(db -d '{\"a\":\"hush29fLq8Zr\"}')"]}}"#,
    ),
    (
        Format::Settings,
        r#"{"permissions":{"allow":["Bash(mysql -uroot -phush app)","Bash(db Pr0hush99)","Bash(db hushPass123)"]}}"#,
    ),
    (
        Format::Settings,
        r#"{"permissions":{"allow":["Bash(sh -c 'mysql -phush app')","Bash(cat x|mysql -phush)","Bash(db hushXy4jQwRt)"]}}"#,
    ),
    (Format::Settings, r#"{"permissions":{"allow":["Bash(mysql -e 'SHOW TABLES;' -phush)"]}}"#),
    (Format::Settings, r#"{"permissions":{"ask":["Bash(PGPASSWORD=hushXk9mQ2vL psql:*)"]}}"#),
    (
        Format::Settings,
        r#"{"permissions":{"allow":["Bash(aws configure set aws_secret_access_key hushXUtnFEMI/K7MDENG/bPxRfiCY)",
            "Bash(redis-cli -h db -a hush38)","Bash(sqlcmd -P hush38)","Bash(curl -d '{\"password\":\"hush38\"}')",
            "Bash(psql -c \"ALTER USER a WITH PASSWORD 'hush38'\")","Bash(curl -H 'Cookie: id=hush38')"]}}"#,
    ),
    (
        Format::Settings,
        r#"{"permissions":{"allow":["Bash(echo hush | sudo -S apt update)","Bash(echo 'hush' |sudo -kS:*)",
            "Bash(printf '%s' hush | docker login --password-stdin)","Bash(gh auth login --with-token <<< hush)",
            "Bash(echo me:hush | sudo chpasswd)","Bash(mongosh -u me -p hush)","Bash(ldapsearch -x -w hush)",
            "Bash(docker exec db redis-cli -a hush)","Bash(unzip -P hush a.zip)","Bash(docker login -p hush)",
            "Bash(sshpass -p hush ssh a)","Bash(/opt/mssql/bin/sqlcmd -P hush=)"]}}"#,
    ),
    (
        Format::Settings,
        r#"{"permissions":{"allow":["Bash(redis-cli -a \"${PW:-hush}\" ping)","Bash(N=$(redis-cli -a hush get k))",
            "Bash(T=\"$(az login -p hush)\")","Bash(docker login -u me -p hush:*)"]}}"#,
    ),
    (
        Format::Shell,
        "echo hush | sudo -S true\nkeytool -list -storepass hush\nredis-cli -a -hush\n",
    ),
    (Format::Dotenv, "A=\"/srv\nAPI_TOKEN=hush\nB=\"\n"),
    (Format::Shell, "mysql -phushc2VjcmV0cGE=\n"),
    (Format::Dotenv, "DB_CONNECTION=[\"root\",\"hush2\"]\n"),
    (Format::Shell, "docker exec db /usr/bin/mysqldump -p'hush' app\n"),
    (
        Format::Npmrc,
        "cert=\"-----BEGIN CERTIFICATE-----\\nPRIVATE KEY\\nhush0a1b2c3d4e5f6g7h8i9j\"\n",
    ),
];

#[test]
fn no_secret_is_shown_and_each_comes_back() {
    for &(format, text) in WITH_SECRETS {
        let shown = mask(format, text);
        assert!(!shown.contains("hush") && !shown.is_empty(), "{shown}");
        assert_eq!(edit(format, text, |shown| format!("{shown}\n")), (format!("{text}\n"), false));
    }
}

#[test]
fn a_password_of_digits_is_masked_before_a_rules_wildcard() {
    let shown =
        mask(Format::Settings, r#"{"permissions":{"allow":["Bash(redis-cli -a 123456:*)"]}}"#);
    assert!(shown.contains("redis-cli -a") && !shown.contains("123456"), "{shown}");
}

#[test]
fn a_word_that_is_never_closed_shows_no_later_secret_and_an_edit_loses_none_unasked() {
    for opening in ["cat <<E'ND", "A=${PWD}$(b"] {
        let text = format!("{opening}\nexport API_TOKEN=hush\n");
        assert!(!mask(Format::Shell, &text).contains("hush"), "{opening}");
        let (meant, spoils_secrets) = edit(Format::Shell, &text, |shown| format!("{shown}\n"));
        assert!(spoils_secrets || meant.contains("hush"), "{opening}");
    }
}

#[test]
fn what_is_plainly_harmless_stays() {
    for (format, text) in [
        (
            Format::Dotenv,
            "# Where it listens\nPORT=3000\r\nDEBUG=true\nA=\nHOST='0.0.0.0'\nAPI=http://localhost:8080/v1 # local\n",
        ),
        (
            Format::Dotenv,
            "NODE_ENV=development\nAWS_REGION=eu-west-1\nDB=file:./dev.db\nB=${OTHER}\nR=redis://[::1]:6379\nMAX_TOKENS=4096",
        ),
        (
            Format::Shell,
            "use flake\nlayout python3\nPATH_add ./bin\nexport PATH=\"$PWD/bin:$PATH\"\nif has nix; then dotenv_if_exists .env.local; fi",
        ),
        (
            Format::Npmrc,
            "node-linker=hoisted\nsave-exact\n@a:registry=https://example.com/\n//example.com/:_authToken=${NPM_TOKEN}",
        ),
        (
            Format::Settings,
            r#"{"env":{"ANTHROPIC_MODEL":"some-model-4-5"},"permissions":{"allow":["Bash(npm run test:*)"],"deny":["Bash(TOKEN=a:*)","Bash(dropdb ProductionDatabase2024:*)"]}}"#,
        ),
        (
            Format::GitConfig,
            "[remote \"a\"]\nurl = https://me@example.com/private-keys\npushurl = ssh://git@example.com:22/a\n[user]\nsigningKey = 0A1B2C3D4E5F6A7B8C9D0E1F",
        ),
        (Format::GitConfig, "[subrepo]\ncommit = 0a1b2c3d4e5f6a7b8c9d0e1f0a1b2c3d4e5f6a7b\n"),
        (
            Format::Dotenv,
            "maxPoolSize=10\nREDIS_PASSWORD= # leave it empty\nA=${S3_BUCKET}\nPORT=${APP_PORT:-3000}\n",
        ),
        (
            Format::Shell,
            "if ! type -p nix; then mysql -p; elif type -p guix; then cp -pr a b; fi\n",
        ),
        (
            Format::Settings,
            r#"{"permissions":{"allow":["Bash(cat Sha256Hasher.java)","Bash(find docker/mysql -print)"]}}"#,
        ),
        (
            Format::Settings,
            r#"{"permissions":{"allow":["Bash(echo yes | sudo apt install -S)","Bash(echo ready; sudo -S true)",
                "Bash(echo \"$TOKEN\" | docker login --password-stdin)","Bash(docker run --name mongo -p 27017:27017 mongo)",
                "Bash(cargo test login_flow -p server)","Bash(grep -r ldap -w src)","Bash(redis-cli -a:*)","Bash(sshpass -p *)"]}}"#,
        ),
        (Format::Shell, "mysql -p\"$DB_PASS\" app\n"),
        (
            Format::Settings,
            r#"{"permissions":{"allow":["Bash(mysql -p:*)","Bash(docker run --name mysql -p 3306:3306 mysql:8)"]}}"#,
        ),
        (
            Format::Shell,
            "export PYTHONPATH=src FLASK_APP=app.py GOFLAGS=-mod=vendor DB_NAME=shop\n",
        ),
        (Format::Dotenv, "ALLOWED_HOSTS=[\"localhost\",\"web\"]\n"),
        (Format::Shell, "if type -p nix; then mkdir -p .cache; fi\nuse nix -p hello\n"),
        (
            Format::Shell,
            "export ROOT=\"$(git rev-parse --show-toplevel)\" PATH=\"$(npm prefix)/bin:$PATH\"",
        ),
        (
            Format::Dotenv,
            "LOG_CHANNEL=stack\nREDIS_PASSWORD=null\nJWT_ALGORITHM=HS256\nA=[\"http://localhost:1\", \"::1\"]",
        ),
        (
            Format::Settings,
            r#"{"permissions":{"allow":["Bash(node OAuth2Client.js i18nCheck Log4jConfig)"]}}"#,
        ),
        (Format::Npmrc, "ca=\"-----BEGIN CERTIFICATE-----\\nMIIB0a1b2c3d4e5f6g7h8i9j\"\n"),
        (
            Format::Settings,
            r#"{"permissions":{"allow":["Bash(git push -u origin:*)","Bash(git diff --exit-code a1b2)",
                "Bash(date -u +%H:%M)","Bash(jq --sort-keys . a.json)","Bash(gh repo create --private --push)"]}}"#,
        ),
    ] {
        assert_eq!(mask(format, text), text);
    }
}

#[test]
fn a_stand_in_has_the_form_of_its_value() {
    let text = "A=\"x\"\nPIN=1234\nDB=pg://me:x@localhost:5432/app?schema=public\nB=https://example.com/x\n";
    let shown = format!(
        "A=\"{STAND_IN}\"\nPIN={STAND_IN}\nDB=pg://pinfold:pinfold-stand-in@localhost:5432/app?schema=public\n\
         B=https://pinfold-stand-in.invalid\n"
    );
    assert_eq!(mask(Format::Dotenv, text), shown);
    assert_eq!(mask(Format::Settings, "{\"env\": {\"A\": \"hush\"} // broken"), "");
}

#[test]
fn a_name_in_camel_case_stays_and_is_read_by_its_parts() {
    let shown = format!("jwtSecretKey={STAND_IN}\nadminPin={STAND_IN}\n");
    assert_eq!(mask(Format::Dotenv, "jwtSecretKey=a\nadminPin=1234\n"), shown);
}

#[test]
fn nothing_is_shown_under_a_name_that_is_too_long() {
    let name = "A".repeat(200);
    assert_eq!(mask(Format::Dotenv, &format!("{name}=1,1")), format!("{name}={STAND_IN}"));
    assert_eq!(mask(Format::Settings, &format!(r#"{{"{name}": ["", ""]}}"#)), "");
}

#[test]
fn a_secret_comes_back_only_in_its_own_place() {
    let host = "PORT=1\nA=hush\n";
    assert_eq!(
        edit(Format::Dotenv, host, |it| it.replace("=1", "=2")),
        ("PORT=2\nA=hush\n".into(), false)
    );
    for (old, new) in [
        ("A=", "B="),
        (STAND_IN, "mine"),
        ("A=", "#A="),
        ("PORT=1", "PORT=\"1"),
        ("value", "value/x"),
    ] {
        let (text, spoils) = edit(Format::Dotenv, host, |it| it.replace(old, new) + "#\"");
        assert!(spoils && !text.contains("hush"), "{text}");
    }
    let remote = "[remote \"a\"]\nurl = https://me:hush@example.com/a\n";
    let (text, spoils) = edit(Format::GitConfig, remote, |it| it.replace(".com", ".org"));
    assert!(spoils && !text.contains("hush"), "{text}");
}

#[test]
fn everyday_settings_stay_and_other_values_keep_their_form() {
    let plain = "TTL=15m\nPASSWORD_MIN_LENGTH=8\nDEBUG=app:*\nDB_HOST=db\nHOSTS=localhost,127.0.0.1\n# PORT=3000\n\
        DJANGO_SETTINGS_MODULE=shop.settings.dev\nNODE_OPTIONS=--max-old-space-size=4096\nAPI=${BASE}/v1\n\
        DB=postgres://${USER}:${PASS}@${HOST}:${PORT}/app\nORIGINS=http://localhost:3000,http://localhost:5173\n\
        CACHE=redis://redis:6379/0\nCLEAN_UP='*/15 0-6 * * 1,5'\n";
    assert_eq!(mask(Format::Dotenv, plain), plain);
    let shown = mask(Format::Dotenv, "A=hush@example.com\nB='{\"a\":\"hush\"}'\n");
    assert_eq!(shown, "A=pinfold-stand-in@example.invalid\nB='{}'\n");
    for text in [
        "A=pg://${U}:hush@${H}/a",
        "A=${B}hush",
        "A=1,hush",
        "A=redis://:hush@redis:6379",
        "A=redis://hush",
        "A=pg://db:5432/app?pwd=hush",
        "A=pg://localhost:5432/app?pwd=hush",
        "A=http://hooks:5678/hook/hush",
        "A=redis://hush.example.com:6379",
        "A='* * * * * hush'",
        "# old password hush",
        "TOKEN_TTL=hush",
        "A=hu$SH/hush.a",
    ] {
        assert!(!mask(Format::Dotenv, text).contains("hush"), "{text}");
    }
}

#[test]
fn a_local_address_can_be_changed_around_its_login() {
    let host = "A=pg://me:hush@localhost:1/a\n";
    assert_eq!(
        edit(Format::Dotenv, host, |it| it.replace(":1", ":2")),
        (host.replace(":1", ":2"), false)
    );
    let (text, spoils) = edit(Format::Dotenv, host, |it| it.replace("localhost", "example.com"));
    assert!(spoils && !text.contains("hush"), "{text}");
}

#[test]
fn a_secret_is_neither_moved_nor_lost_for_having_a_twin() {
    assert!(edit(Format::Dotenv, "A=hush\nB=hush\n", |it| it.replacen(STAND_IN, "x", 1)).1);
    let remote = "[remote \"a\"]\nurl = https://me:hush@example.com\n";
    assert!(!edit(Format::GitConfig, remote, |it| it.replace("\"a\"", "\"b\"")).1);
    for moved in [
        "[user]\nname = https://example.com\n",
        "[remote \"b\"]\nurl = example.org:https://example.com\n",
        "[remote \"b\"]\nurl = https://example.com\"\".example.org\n",
    ] {
        assert_eq!(edit(Format::GitConfig, remote, |_| moved.into()), (moved.into(), true));
    }
}

#[test]
fn an_editors_copies_hold_the_same_secrets() {
    for name in ["#.env#", "..env.swp", ".env.swp", "prod.env~", ".npmrc.bak", ".flaskenv", ".ENV"]
    {
        assert!(Format::of_path(name.as_ref()).is_some(), "{name}");
    }
    assert_eq!(Format::of_path(".dev.vars.production".as_ref()), Some(Format::Dotenv));
    for name in [".dev.vars.example", ".env.example", ".env.example~", "env.rs", "environment"] {
        assert_eq!(Format::of_path(name.as_ref()), None, "{name}");
    }
}
