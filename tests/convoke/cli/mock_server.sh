# An MCP server on stdio. $1 chooses its manner; it leaves its process ids and all that it is sent in files.
manner=$1
echo $$ >> starts
[ "$manner" = broken ] && { echo "bad token $TOKEN" >&2; exit 3; }
[ "$manner" = stubborn ] && { trap '' TERM INT; sleep 600 & echo $! > helper; }
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":{%s%s}}\n' "$id" "$complete" "$1"; }
text() { reply "\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]$2"; }
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}%s}' "$1" "$2"; }
[ "$manner" = modern ] && complete='"resultType":"complete","ttlMs":0,"cacheScope":"private",'
long=a_name_that_is_far_too_long_for_some_providers_once_it_has_a_prefix

while read -r line; do
    printf '%s\n' "$line" >> received
    id=${line#*\"id\":}; id=${id%%[,\}]*}
    name=${line##*\"name\":\"}; name=${name%%\"*}
    case $manner in
    mute) continue ;;
    chatty) printf 'Listening!\n\377\376\n{"level":"info"}\n'; head -c 300000 /dev/zero >&2 ;;
    esac
    case $line in
    *'"server/discover"'*)
        case $manner in
        modern) reply '"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}' ;;
        fragile) exit 1 ;;
        *) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}\n' "$id" ;;
        esac ;;
    *'"initialize"'*)
        [ "$manner" = modern ] && exit 1
        reply '"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mock","version":"1"}' ;;
    *'"cursor":"2"'*)
        [ "$manner" = endless ] && { reply '"tools":[],"nextCursor":"2"'; continue; }
        reply "\"tools\":[$(tool a.b),$(tool a/b),$(tool a_b),$(tool $long),{\"name\":\"bare\"},$(
            printf '{"name":"odd","inputSchema":{"properties":{"x":{"type":"colour"}}}}')]" ;;
    *'"tools/list"'*)
        reply "\"nextCursor\":\"2\",\"tools\":[$(tool look ',"annotations":{"readOnlyHint":true}'),$(
            tool fail),$(tool hang),$(tool die),$(tool env ",\"description\":\"Uses $TOKEN\"")]" ;;
    *'"tools/call"'*)
        case $name in
        hang) ;;
        die) echo 'out of memory' >&2; exit 9 ;;
        fail) text 'no such branch' ',"isError":true' ;;
        env) text "key=$OPENAI_API_KEY plain=$PLAIN token=$TOKEN" ;;
        *) text "ran $name" ;;
        esac ;;
    esac
done
[ "$manner" = stubborn ] && wait
echo closed > ending
