package engines

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sonde/tests/need"
)

var (
	testID  = strings.Repeat("0123456789abcdef", 4)
	otherID = strings.Repeat("fedcba9876543210", 4)
	expand  = strings.NewReplacer("<id>", testID, "<other>", otherID, "<tasks>", tasks).Replace
)

// The files are cut down from what the engines write. tests/cases/engines has the engines themselves.
const (
	dockerWeb  = `{"ID":"<id>","Config":{"Image":"shop:1","Labels":{}},"Image":"sha256:bc0b","Name":"/web"}`
	podmanList = `[{"id":"<other>","names":["decoy"],"metadata":"{}"},
		{"id":"<id>","names":["web"],"image":"df60","metadata":"{\"image-name\":\"shop:1\",\"name\":\"before-rename\"}"}]`
	criWeb = `{"annotations":{"io.kubernetes.cri.container-type":"container","io.kubernetes.cri.container-name":"web",
		"io.kubernetes.cri.image-name":"shop:1","io.kubernetes.cri.sandbox-name":"shop-0","io.kubernetes.cri.sandbox-namespace":"prod"}}`
	kubelet = `"io.kubernetes.container.name":"web","io.kubernetes.pod.name":"shop-0","io.kubernetes.pod.namespace":"prod"`

	rootList   = "var/lib/containers/storage/overlay-containers/containers.json"
	userList   = "home/ann/.local/share/containers/storage/overlay-containers/containers.json"
	userCgroup = "/user.slice/user-1000.slice/user@1000.service/user.slice/"
	passwd     = "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\n"
)

var (
	unnamed  = Container{ID: testID}
	web      = Container{ID: testID, Name: "web", Image: "shop:1"}
	webInPod = Container{testID, "web", "shop:1", "shop-0", "prod"}
)

type tree map[string]string

// write makes a root folder. What is in a home or in /run/user belongs to user 1000.
func (files tree) write(t testing.TB) string {
	root := t.TempDir()
	for name, text := range files {
		file := filepath.Join(root, expand(name))
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		must(t, os.WriteFile(file, []byte(expand(text)), 0o644))
		if strings.HasPrefix(name, "home/") || strings.HasPrefix(name, "run/user/") {
			need.Root(t)
			must(t, os.Chown(file, 1000, 1000))
		}
	}
	return root
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// check wants no container if want is empty.
func check(t testing.TB, cgroup string, want Container, roots ...string) {
	t.Helper()
	if got, is := describe(expand(cgroup), roots...); got != want || is != (want != Container{}) {
		t.Errorf("%s is %+v (%t), want %+v", cgroup, got, is, want)
	}
}

func TestIDWithNoEngine(t *testing.T) {
	empty := t.TempDir()
	for _, cgroup := range []string{
		"/docker/<id>", "/system.slice/docker-<id>.scope", "/kubepods/burstable/pod1/<id>", "/system.slice/nerdctl-<id>.scope",
		"/kubepods.slice/kubepods-pod1.slice/cri-containerd-<id>.scope", "/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:<id>",
		"/kubepods/pod1/crio-<id>", "/machine.slice/libpod-<id>.scope", "/libpod_parent/<other>/libpod-<id>",
		"/system.slice/web.service/libpod-payload-<id>", userCgroup + "libpod-<id>.scope", "/../../docker-<id>.scope",
	} {
		check(t, cgroup, unnamed, empty)
	}
	for _, cgroup := range []string{
		"", "/", "/docker", "/system.slice/docker.service", "/default/web", "/docker/<id>/child", "/docker/<id>0", "/docker/" + testID[1:],
		"/machine.slice/libpod-conmon-<id>.scope", "/kubepods/pod1/crio-conmon-<id>", "/libpod_parent/conmon",
		"/libpod_parent/<id>", "/machine.slice/machine-libpod_pod_<id>.slice", "/system.slice/var-lib-docker-containers-<id>.mount",
	} {
		check(t, cgroup, Container{}, empty)
	}
}

func TestNames(t *testing.T) {
	for name, test := range map[string]struct {
		cgroup string
		files  tree
		want   Container
	}{
		"docker": {"/docker/<id>", tree{"var/lib/docker/containers/<id>/config.v2.json": dockerWeb}, web},
		"docker with a moved data-root, on another's network": {"/system.slice/docker-<id>.scope", tree{
			"run/containerd/<tasks>/moby/<id>/config.json": `{"mounts":[{"source":"proc"},{"source":"/srv/containers/a/hostname"},{"source":"/big/containers/<other>/hostname"}]}`,
			"big/containers/<id>/config.v2.json":           dockerWeb}, web},
		"rootless docker": {userCgroup + "docker-<id>.scope", tree{
			"run/user/1000/docker/containerd/daemon/<tasks>/moby/<id>/config.json": `{"mounts":[{"source":"/home/ann/docker/containers/<id>/resolv.conf"}]}`,
			"home/ann/docker/containers/<id>/config.v2.json":                       dockerWeb}, web},
		"cri-dockerd": {"/kubepods/pod1/<id>", tree{
			"var/lib/docker/containers/<id>/config.v2.json": `{"Name":"/k8s_web_shop-0_prod_1_0","Config":{"Image":"shop:1","Labels":{` + kubelet + `}}}`}, webInPod},
		"docker with a pod's labels in its image": {"/docker/<id>", tree{
			"var/lib/docker/containers/<id>/config.v2.json": `{"Name":"/web","Config":{"Image":"shop:1","Labels":{` + kubelet + `}}}`}, web},
		"docker with half a file": {"/docker/<id>", tree{"var/lib/docker/containers/<id>/config.v2.json": dockerWeb[:60]}, unnamed},

		"containerd": {"/kubepods/pod1/<id>", tree{"run/containerd/<tasks>/k8s.io/<id>/config.json": criWeb}, webInPod},
		"k3s":        {"/k3s/pod1.slice:cri-containerd:<id>", tree{"run/k3s/containerd/<tasks>/k8s.io/<id>/config.json": criWeb}, webInPod},
		"sandbox": {"/pod1.slice/cri-containerd-<id>.scope", tree{"run/containerd/<tasks>/k8s.io/<id>/config.json": `{"annotations":{
			"io.kubernetes.cri.container-type":"sandbox","io.kubernetes.cri.sandbox-name":"shop-0","io.kubernetes.cri.sandbox-namespace":"prod"}}`},
			Container{testID, "POD", "", "shop-0", "prod"}},
		"nerdctl": {"/system.slice/nerdctl-<id>.scope", tree{"run/containerd/<tasks>/mine/<id>/config.json": `{"annotations":{"nerdctl/name":"web"}}`},
			Container{ID: testID, Name: "web"}},
		"ctr": {"/default/web", tree{"run/containerd/<tasks>/default/web/config.json": `{"linux":{"cgroupsPath":"/default/web"}}`},
			Container{ID: "web", Name: "web"}},
		"ctr in another cgroup": {"/default/web", tree{"run/containerd/<tasks>/default/web/config.json": `{"linux":{"cgroupsPath":"/mine"}}`}, Container{}},

		"CRI-O": {"/pod1.slice/crio-<id>.scope", tree{
			"run/containers/storage/overlay-containers/<id>/userdata/config.json": `{"annotations":{"io.kubernetes.cri-o.ImageName":"shop:1",` + kubelet + `}}`}, webInPod},

		"podman":      {"/machine.slice/libpod-<id>.scope", tree{rootList: podmanList}, web},
		"podman --rm": {"/libpod_parent/libpod-<id>", tree{rootList: "[]", "var/lib/containers/storage/overlay-containers/volatile-containers.json": podmanList}, web},
		"podman with a moved store": {"/libpod_parent/libpod-<id>", tree{
			"etc/containers/storage.conf":        "[storage]\r\n# graphroot = \"/old\"\r\n  graphroot=\"/big\" # roomy\r\n",
			"big/vfs-containers/containers.json": podmanList}, web},
		"podman's pod": {"/machine.slice/machine-libpod_pod_<other>.slice/libpod-<id>.scope", tree{rootList: podmanList,
			"var/lib/containers/storage/db.sql": "\x00\xff<other>shop" + `{"id":"<other>","name":"shop","cgroupParent":"machine.slice"}`},
			Container{testID, "web", "shop:1", "shop", ""}},
		"rootless podman": {userCgroup + "libpod-<id>.scope", tree{"etc/passwd": passwd, userList: podmanList}, web},

		"a user's files and root's cgroup": {"/machine.slice/libpod-<id>.scope", tree{"etc/passwd": passwd, userList: podmanList}, unnamed},
		"root's files and a user's cgroup": {userCgroup + "a.slice/user@0.service/<id>", tree{"var/lib/docker/containers/<id>/config.v2.json": dockerWeb}, unnamed},
		"a user's list that is too large": {userCgroup + "libpod-<id>.scope", tree{"etc/passwd": passwd,
			userList: podmanList + strings.Repeat(" ", maxUserFile)}, unnamed},
		"a name that is too long": {"/docker/<id>", tree{"var/lib/docker/containers/<id>/config.v2.json": `{"Name":"` + strings.Repeat("x", 2*maxText) + `"}`},
			Container{ID: testID, Name: strings.Repeat("x", maxText)}},
	} {
		t.Run(name, func(t *testing.T) {
			root := test.files.write(t)
			check(t, test.cgroup, test.want, root)
			check(t, test.cgroup, test.want, t.TempDir(), root)
		})
	}
}

func TestLinksResolveInTheRoot(t *testing.T) {
	root := tree{"big/docker/containers/<id>/config.v2.json": dockerWeb, "var/lib/other": ""}.write(t)
	must(t, os.Symlink("/big/docker", root+"/var/lib/docker"))
	check(t, "/docker/<id>", web, root)
}

func TestUsersFileThatIsNoneOfTheirs(t *testing.T) {
	for name, replace := range map[string]func(string) error{
		"FIFO": func(file string) error { return unix.Mkfifo(file, 0o644) },
		"link": func(file string) error { return os.Symlink("/"+rootList, file) },
	} {
		t.Run(name, func(t *testing.T) {
			root := tree{"etc/passwd": passwd, userList: podmanList, rootList: podmanList}.write(t)
			check(t, userCgroup+"libpod-<id>.scope", web, root)
			file := filepath.Join(root, userList)
			must(t, os.Remove(file))
			must(t, replace(file))
			must(t, os.Lchown(file, 1000, 1000))
			check(t, userCgroup+"libpod-<id>.scope", unnamed, root)
		})
	}
}

func TestListIsParsedOnceForEachChange(t *testing.T) {
	root := tree{"list": "[]"}.write(t)
	parses := 0
	lookUp := func() bool {
		_, found := files{root: root}.lookUp("/list", testID, func(list []byte) index { parses++; return parseContainers(list) })
		return found
	}
	for range 3 {
		if lookUp() {
			t.Fatal("found in an empty list")
		}
	}
	must(t, os.WriteFile(root+"/list", []byte(expand(podmanList)), 0o644))
	if found := lookUp(); !found || parses != 2 {
		t.Errorf("found: %t after %d parses, want true after 2", found, parses)
	}
}

func BenchmarkDescribe(b *testing.B) {
	var list strings.Builder
	for i := range 500 {
		fmt.Fprintf(&list, `{"id":"%064x","names":["c%d"],"metadata":"{}"},`, i, i)
	}
	root := tree{
		rootList: "[" + list.String() + podmanList[1:],
		"run/containerd/<tasks>/k8s.io/<id>/config.json": criWeb,
	}.write(b)
	for name, cgroup := range map[string]string{
		"service": "/system.slice/cron.service", "containerd": expand("/kubepods/pod1/<id>"), "podman of 500": expand("/machine.slice/libpod-<id>.scope"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				describe(cgroup, root)
			}
		})
	}
}
