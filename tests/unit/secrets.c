#include "base/secrets.h"

#include "unit.h"

#define WORDS(...) ((char *const[]){__VA_ARGS__, NULL})
#define H SECRET_HIDDEN

static void expect(const char *wanted, char *const *words)
{
    SCOPED_MEMORY char *shown = secrets_hide_command(words);
    assert_string_equal(shown, wanted);
}

static char *quoted(const char *script, char quote)
{
    SCOPED_BUFFER(text);
    buffer_print(&text, "sh -c %c", quote);
    for (; *script; script++) {
        if (quote == '\'' && *script == quote)
            buffer_print(&text, "'\\'");
        else if (quote == '"' && strchr("\"\\$`", *script))
            buffer_print(&text, "\\");
        buffer_print(&text, "%c", *script);
    }
    buffer_print(&text, "%c", quote);
    return text_copy(buffer_text(&text));
}

// Each ZZ is a secret, and becomes a value that was never seen before.
static const char *const leaks[] = {
    "app --password ZZ",
    "app --password 'ZZ ZZ'",
    "app '--password=ZZ ZZ'",
    "app -password -ZZ",
    "app --api-key ZZ --hf_token ZZ --clientSecret ZZ --db-pass ZZ --key ZZ --wandb-key ZZ",
    "PGPASSWORD=ZZ MYSQL_PWD=\"ZZ ZZ\" SECRET_KEY_BASE=ZZ STRIPE_KEY=ZZ app",
    "export TOKEN=ZZ; app",
    "app --password=ZZ\\ ZZ",
    "app --password 'ZZ'\"ZZ\"ZZ",
    "app --password \\\n ZZ",
    "x=$(app --token ZZ)",
    "psql postgres://bob:ZZ@db/x",
    "app redis://:ZZ@db:6379",
    "app amqp://bob:ZZ/ZZ@mq/x",
    "app mongodb://bob:ZZ@ZZ@a,b/x",
    "git clone https://ZZ@host/x https://ZZ:x-oauth-basic@host/x",
    "app 'bob:ZZ@tcp(db:3306)/x'",
    "app --dsn=bob:ZZ@db",
    "app jdbc:oracle:thin:bob/ZZ@db",
    "app a://u:ZZ@h,b://u:ZZ@h",
    "sqlplus bob/ZZ@db",
    "curl 'https://h/x?a=1&access_token=ZZ&sig=ZZ&X-Amz-Signature=ZZ&key=ZZ'",
    "curl https://hooks.slack.com/services/T0/B0/ZZ",
    "curl -H 'Authorization: Bearer ZZ' -H \"X-Api-Key: ZZ\" -H PRIVATE-TOKEN:ZZ",
    "curl -H 'Cookie: a=ZZ; b=ZZ' '--header=Proxy-Authorization: Basic ZZ' -H'X-Auth-Token: ZZ'",
    "git -c 'http.extraHeader=Authorization: Basic ZZ' fetch",
    "curl -u bob:ZZ -ubob:ZZ -sSu bob:ZZ --user bob:ZZ --proxy-user=bob:ZZ -u ZZ:",
    "curl -d 'user=bob&password=ZZ' -F token=ZZ -b session=ZZ",
    "curl -d '{\"user\": \"bob\", \"password\": \"ZZ \\\" ZZ\", \"apiKey\":\"ZZ\"}'",
    "app '{\"secrets\": {\"a\": [\"ZZ\"], \"b\": \"ZZ\"}}' \"{'token': 'ZZ'}\"",
    "app '<password>ZZ</password>' 'password: ZZ ZZ'",
    "app 'host=db password=ZZ user=bob' \"host=db password = 'ZZ ZZ'\"",
    "app 'Server=db;Uid=bob;Pwd=ZZ ZZ;Port=1' 'AccountName=a;AccountKey=ZZ/ZZ==' 'A=b;PWD={ZZ;ZZ}'",
    "mount -o user=bob,password=ZZ,uid=1",
    "mysql -u bob -pZZ",
    "/usr/bin/mysqldump -h db -pZZ",
    "sshpass -p ZZ ssh host",
    "sshpass -pZZ ssh host",
    "redis-cli -a ZZ",
    "ldapsearch -w ZZ",
    "docker login -u bob -p ZZ",
    "docker run -e HF_TOKEN=ZZ --env=PASSWORD=ZZ -eAPI_KEY=ZZ image",
    "unzip -P ZZ a.zip",
    "7z x -pZZ a.7z",
    "smbclient -U bob%ZZ //h/x",
    "htpasswd -bc file bob ZZ",
    "openssl enc -k ZZ -passin pass:ZZ",
    "kubectl create secret x --from-literal=password=ZZ",
    "train +db.password=ZZ ++wandb.api_key=ZZ 'db={user:bob,password:ZZ}'",
    "java -Dssl.keyStorePassword=ZZ",
    "srun --export=ALL,HF_TOKEN=ZZ app",
    "mpiexec -genv HF_TOKEN ZZ app",
    "aws configure set aws_secret_access_key ZZ",
    "wandb login 0123456789abcdefZZ",
    "echo ZZ | docker login --password-stdin",
    "echo 'ZZ ZZ' | sudo -S true",
    "kinit bob <<< ZZ",
    "mysql -e \"create user a identified by 'ZZ'\"",
    "psql -c \"alter user a password 'ZZ'\"",
    "python -c 'log_in(user, password=\"ZZ ZZ\"); os.environ[\"HF_TOKEN\"] = \"ZZ\"'",
    "app ghp_ZZ glpat-ZZ xoxb-1-ZZ AKIAZZ hf_abcdefghijklmnopZZ sk-abcdefghijklmnopZZ",
    "app eyJhbGciOiJIUzI1NiJ9.ZZ.ZZ --sort-key 0123456789abcdefZZ",
    "app '-----BEGIN PRIVATE KEY-----\nZZ\nZZ\n-----END PRIVATE KEY-----'",
    "ssh host 'app --token ZZ'",
    "sbatch --wrap='app --token ZZ'",
    "mysql -h $(hostname $(echo -s)) -pZZ; curl `cat url` -u $(whoami):ZZ; app --token $(echo ZZ)",
    "mysql 2>&1 -pZZ; mysql &>log -pZZ; mysql >>log <(cat a) -pZZ; htpasswd -b f bob ZZ 2>&1",
    "curl -o zip -u bob:ZZ; mysql -h ssh -D http -pZZ",
    "app 'Server=a; User Id=b; Password=ZZ ZZ;' 'UID=a; PWD=ZZ ZZ'",
    "app postgres://bob:1234/ZZ@db https://bob:1234/ZZ@h //bob:ZZ@db",
    "app 'https://h/?next=https%3A%2F%2Fbob%3AZZ%40h' 'a%253Ftoken%253DZZ'",
    "app '{\"args\":[\"--password\",\"ZZ\"]}' '[\"curl\",\"-u\",\"bob:ZZ\"]'",
    "app '[\"mysql\", \"-pZZ\"]'",
    "app '{\"name\":\"DB_PASSWORD\",\"value\":\"ZZ\"}' 'name: API_KEY\n  value: ZZ'",
    "app /password:ZZ 'https://h/?code=0123456789abcdefZZ' --session-id 0123456789abcdefZZ",
    "aws deploy ParameterKey=DBPassword,ParameterValue=ZZ",
    "app --rootpw ZZ --smtppass ZZ DBPWD=ZZ --api-keys ZZ ZZ ZZ --tokens ZZ ZZ",
    "python -c 'get(u, auth=(\"bob\",\"ZZ\")); get(u, auth=Digest(\"bob\", \"ZZ\"))'",
    "python -c 'environ.setdefault(\"API_KEY\", \"ZZ\"); user.set_password(\"ZZ\")'",
    "mysql -e \"CREATE USER b IDENTIFIED WITH p BY 'ZZ', c IDENTIFIED VIA p USING 'ZZ'\"",
    "wandb login --relogin 0123456789abcdefZZ; vault login s.0123456789abcdefZZ",
    "mysqladmin -u root password ZZ; redis-cli AUTH bob ZZ; openssl passwd -6 ZZ",
    "echo login bob password ZZ; echo 'password ZZ' >>~/.netrc; echo ZZ | base64 >db_password",
    "printf 'machine h\\nlogin bob\\npassword ZZ\\n' | tee a; cat <<E\nmachine h\npassword ZZ\nE",
};

static char *with_fresh_secrets(const char *pattern)
{
    static unsigned serial;
    SCOPED_BUFFER(text);
    for (const char *mark; (mark = strstr(pattern, "ZZ")); pattern = mark + 2)
        buffer_print(&text, "%.*sZZ%uq", (int)(mark - pattern), pattern, ++serial);
    buffer_print(&text, "%s", pattern);
    return text_copy(buffer_text(&text));
}

TEST(secrets_are_hidden_in_any_nest_of_shells)
{
    static const char *const nests[] = {"", "'", "\"", "'\"", "\"'", "\"\"\""};
    unsigned leaked = 0;
    for (size_t i = 0; i < COUNT_OF(leaks) * COUNT_OF(nests); i++) {
        SCOPED_MEMORY char *script = with_fresh_secrets(leaks[i / COUNT_OF(nests)]);
        for (const char *quote = nests[i % COUNT_OF(nests)]; *quote; quote++)
            free(EXCHANGE(script, quoted(script, *quote)));
        SCOPED_MEMORY char *shown = secrets_hide_command(WORDS("sh", "-c", script));
        if (strstr(shown, "ZZ") && ++leaked)
            print_error("%s\n", shown);
    }
    assert_int_equal(leaked, 0);
}

TEST(only_the_secret_is_hidden)
{
    expect("app --password " H " --lr 3", WORDS("app", "--password", "a b", "--lr", "3"));
    expect("app --password=" H " x", WORDS("app", "--password=a b", "x"));
    expect("sh -c TOKEN=" H " app --lr 3", WORDS("sh", "-c", "TOKEN=abc app --lr 3"));
    expect("app pg://bob:" H "@db:5432/x", WORDS("app", "pg://bob:abc@db:5432/x"));
    expect("app http://h/?token=" H "&page=2", WORDS("app", "http://h/?token=abc&page=2"));
    expect("app {\"password\": \"" H "\", \"n\": 1}",
           WORDS("app", "{\"password\": \"abc\", \"n\": 1}"));
    expect("app A=b;Pwd=" H ";Port=1", WORDS("app", "A=b;Pwd=a b;Port=1"));
    expect("sshpass -p " H " ssh -p 2222 h", WORDS("sshpass", "-p", "x", "ssh", "-p", "2222", "h"));
    expect("sh -c curl -H 'Authorization: " H "' h",
           WORDS("sh", "-c", "curl -H 'Authorization: Basic abc' h"));
    expect("app A=b; Password=" H "; Port=1", WORDS("app", "A=b; Password=c d; Port=1"));
    expect("app u=x%3A%2F%2Fbob%3A" H "%40h", WORDS("app", "u=x%3A%2F%2Fbob%3Aa%21%40h"));
    expect("app --api-keys " H " " H " --lr 3", WORDS("app", "--api-keys", "a", "b", "--lr", "3"));
    expect("sh -c mysql -h $(hostname) 2>&1 -p" H " db",
           WORDS("sh", "-c", "mysql -h $(hostname) 2>&1 -pabc db"));
    expect("curl -HAuthorization:" H " h", WORDS("curl", "-HAuthorization:abc", "h"));
    expect("worker --token " H " idle", WORDS("worker --token abc idle"));
    SCOPED_MEMORY char *label = secrets_hide_text("[f(a='b', password='c d', token=None)][x:1]");
    assert_string_equal(label, "[f(a='b', password='" H "', token=None)][x:1]");
}

TEST(ordinary_commands_stay_readable)
{
    static char *const scripts[] = {
        "train --max-tokens 4096 --tokenizer gpt2 --key-size 5 --sort-key name --max_new_tokens=64",
        "train --eos-token '</s>' --pad_token_id 50256 --tokens-per-batch 65536 --num-keys 1000000",
        "train --label-key col1 --key name --keys a,b --token-file /run/token",
        "train --password-file pw.txt",
        "train model.tokenizer=t5-base data.key=image_id --no-auth run.py --use-auth-token --fp16",
        "sort --key=2,2 -k3; ffmpeg -pass 2 -passlogfile x; app --auth none --bypass cache1",
        "mysql -p db1 -P 3306; mkdir -p a/b; ssh -p 2222 bob@host; scp a bob@host:/b; gcc -pthread",
        "docker run -u 1000:1000 --user 0:0 -p 80:80 -e HF_TOKEN -v /run/secrets:/s app:1.2",
        "apptainer run docker://ubuntu:22.04 a/b:1@sha256:0123",
        "git clone git@host:a/b ssh://git@h/a",
        "app tcp://127.0.0.1:29500 http://[::1]:80/a http://h:80/@bob s3://bucket/key/a",
        "env PWD=/home/bob KEYBOARD=us app hf_hub_download sk-learn monkey=1",
        "app --keyword x1 --author A1",
        "git checkout 0123456789abcdef0123456789abcdef01234567; cat /etc/passwd; echo a | sort",
        "python -u -c 'print(sorted(x, key=len))'; openssl req -keyout a.pem",
        "train --train-tokens 20000000000 --total-tokens 1.5T --warmup_tokens 3.75e8 run1.py",
        "sort --key=2,2n --key 1.2b,1.5nr; opt -debug-pass=Structure --lowpass 8000 OLDPWD=/a",
        "sshpass -e ssh -p 2222 h; mysql $(mkdir -p1 a) db1; grep password a1.txt >log1",
        "pip install git+https://h.org:8443/a.git@v1 pg://db:5432/x?user=bob@corp; date +%d%b",
        "app '{\"type\":\"token\",\"size\":\"b1\"}' 'cd a; ls'",
    };
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        SCOPED_MEMORY char *shown = secrets_hide_text(scripts[i]);
        assert_string_equal(shown, scripts[i]);
    }
}

TEST(a_secret_is_known_again)
{
    expect("app open-sesame", WORDS("app", "open-sesame"));
    expect("app --token " H, WORDS("app", "--token", "open-sesame"));
    expect("app " H " -x=" H, WORDS("app", "open-sesame", "-x=open-sesame"));
    expect("app x:" H " -t" H " https://h/" H "/x a" H "b " H,
           WORDS("app", "x:open-sesame", "-topen-sesame", "https://h/open-sesame/x",
                 "aopen-sesameb", "open%2Dsesame"));
    // A plain word is no secret as a part of another.
    expect("app --token " H " x:" H " -t" H " marmots",
           WORDS("app", "--token", "marmot", "x:marmot", "-tmarmot", "marmots"));
    char long_secret[] = "0-1-2-3-4-5-6-7-8-9-a-b-c-d-e-f-g-h-i-j";
    expect("app --token " H, WORDS("app", "--token", long_secret));
    expect("app a/" H "/b cut:" H,
           WORDS("app", "a/0-1-2-3-4-5-6-7-8-9-a-b-c-d-e-f-g-h-i-j/b", "cut:0-1-2-3-4-5"));
}

TEST(an_address_that_was_cut_short_keeps_no_password)
{
    SCOPED_MEMORY char *filler = text_format("%01000d", 0),
                       *wanted = text_format("%s pg://bob:" H, filler);
    expect(wanted, WORDS(filler, "pg://bob:swordf"));
}

// In quadratic time, each of these would take many minutes.
TEST(long_repetitive_text_is_read_to_its_end)
{
    static const char *const pieces[] = {"key=",
                                         "sort_key=",
                                         "a://",
                                         "a:b@",
                                         "hf_",
                                         "sk-.",
                                         "\\",
                                         "'\"",
                                         "key:{",
                                         "a=",
                                         "key=/",
                                         "a ",
                                         "@",
                                         "a]",
                                         "echo |kinit ",
                                         "password ",
                                         "$(",
                                         "`",
                                         "%25",
                                         "key=(",
                                         "\"token\",",
                                         "identified with ",
                                         "; key=",
                                         "a://b:1/",
                                         "machine password ",
                                         "0-1-2-3-4-5-6-7-8-9-",
                                         "key=1,"};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        SCOPED_BUFFER(text);
        while (text.count < 300 * KIB)
            buffer_print(&text, "%s", pieces[i]);
        buffer_print(&text, " ghp_ZZ");
        SCOPED_MEMORY char *shown = secrets_hide_text(buffer_text(&text));
        assert_null(strstr(shown, "ZZ"));
    }
}

RUN_TESTS(CASE(secrets_are_hidden_in_any_nest_of_shells), CASE(only_the_secret_is_hidden),
          CASE(ordinary_commands_stay_readable), CASE(a_secret_is_known_again),
          CASE(an_address_that_was_cut_short_keeps_no_password),
          CASE(long_repetitive_text_is_read_to_its_end))
