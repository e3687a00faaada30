# Optional. Makes batch pods of new pods that are labelled ebbd/batch=true, or whose namespace is.
# Needs priority-class.yaml. docs/teams.md has the rules.
#
# Kubernetes 1.36 and later: apply batch-admission-v1.yaml.
# Kubernetes 1.34 and 1.35: apply batch-admission.yaml, with these API server flags:
#   --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true
#
# Only the bindings' selectors keep the policy, and any failure of it, away from services. The bindings come first,
# so that an upgrade never leaves the policy with a binding that has none.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ebbd-batch
spec:
  policyName: ebbd-batch
  matchResources:
    objectSelector:
      matchLabels: {ebbd/batch: "true"}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: ebbd-batch-namespaces
spec:
  policyName: ebbd-batch
  matchResources:
    namespaceSelector:
      matchLabels: {ebbd/batch: "true"}
    # This has to match a pod that the policy has labelled too: only a binding that ran is run again.
    objectSelector:
      matchExpressions:
        - {key: ebbd/batch, operator: NotIn, values: ["false"]}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: ebbd-batch
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded # for sidecars that a webhook injects later
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    # Kubelet runs a static pod from its file, whatever the mirror says.
    - name: not-a-mirror
      expression: '!("kubernetes.io/config.mirror" in object.metadata.?annotations.orValue({}))'

  # Below, r is "cpu" or "memory", and i is a place in variables.containers. Numbers are millicores or bytes.
  # Adding 0.999 rounds them up, yet ignores the error of a float.
  variables:
    - name: scale
      expression: '{"cpu": 1000.0, "memory": 1.0}'

    # What the pod says.
    - name: inits
      expression: object.spec.?initContainers.orValue([])
    - name: containers
      expression: >
        (variables.inits + object.spec.containers).transformList(i, c, {
          "path": dyn(i < size(variables.inits)
            ? "/spec/initContainers/" + string(i)
            : "/spec/containers/" + string(i - size(variables.inits))),
          "annotation": dyn("limits.ebbd/" + c.name),
          "lasts": dyn(i >= size(variables.inits) || c.?restartPolicy.orValue("") == "Always"),
          "requests": dyn(c.?resources.?requests.orValue({})),
          "limits": dyn(c.?resources.?limits.orValue({}))
        })
    - name: podRequests
      expression: object.spec.?resources.?requests.orValue({})
    - name: podLimits
      expression: object.spec.?resources.?limits.orValue({})
    # The limits that annotations already hold, by annotation and r.
    - name: annotated
      expression: >
        object.metadata.?annotations.orValue({}).transformMap(key, text,
          key == "ebbd/limits" || key.startsWith("limits.ebbd/"),
          variables.scale
            .transformMap(r, scale, text.find(r + "=[^,]*").replace(r + "=", "").trim())
            .transformMap(r, amount, isQuantity(amount), amount))

    # The native requests to convert, by i and r. The API server has already copied each lone limit to the request.
    # One beside a batch resource is only dropped, because a LimitRange adds its defaults again after the first run.
    - name: native
      expression: >
        variables.containers.map(c, variables.scale.transformMap(r, scale,
          r in c.requests && !(("ebbd/batch-" + r) in c.requests) && !(("kubernetes.io/batch-" + r) in c.requests),
          int(quantity(c.requests[r]).asApproximateFloat() * scale + 0.999)))
    # Each container's request and limit, by i and r, whether or not it is converted yet. 0 is none.
    - name: requests
      expression: >
        variables.containers.transformList(i, c, variables.scale.transformMap(r, scale,
          r in variables.native[i]
            ? variables.native[i][r]
            : int(quantity(c.requests[?("ebbd/batch-" + r)].orValue("0")).asApproximateFloat() + 0.999)))
    - name: limits
      expression: >
        variables.containers.transformList(i, c, variables.scale.transformMap(r, scale, [
          double(variables.requests[i][r]),
          quantity(r in variables.native[i] ? c.limits[?r].orValue("0") : "0").asApproximateFloat() * scale,
          quantity(variables.annotated[?c.annotation][?r].orValue("0")).asApproximateFloat() * scale,
          quantity(c.limits[?("kubernetes.io/batch-" + r)].orValue("0")).asApproximateFloat()
        ].map(amount, int(amount + 0.999)).max()))
    # The sums, by r. An init container runs beside the sidecars that precede it.
    - name: lastingRequests
      expression: >
        variables.scale.transformMap(r, scale,
          variables.containers.transformList(i, c, c.lasts ? int(variables.requests[i][r]) : 0).sum())
    - name: peakLimits
      expression: >
        variables.scale.transformMap(r, scale, variables.containers.transformList(i, c,
          variables.containers.transformList(j, other,
            j == i || (j < i && other.lasts) ? int(variables.limits[j][r]) : 0).sum()).max())

    # The pod-level requests, by r. A lone limit stands in only if the containers request nothing.
    - name: podLevel
      expression: >
        variables.scale.transformMap(r, scale,
          r in variables.podRequests || (r in variables.podLimits && variables.lastingRequests[r] == 0),
          int(quantity(r in variables.podRequests ? variables.podRequests[r] : variables.podLimits[r])
            .asApproximateFloat() * scale + 0.999))
    # Kubernetes has no pod-level extended resources, so one container claims what the others leave of that request.
    # A claim above a container's own limit would raise the limit, so the first without one is preferred.
    - name: carrier
      expression: >
        variables.podLevel.transformMap(r, request,
          variables.containers.transformList(i, c, i >= size(variables.inits) && !(r in c.limits), i)[?0]
            .orValue(size(variables.inits)))
    # The batch resources to write, by i and r.
    - name: claims
      expression: >
        variables.containers.transformList(i, c, variables.scale.transformMap(r, scale,
          r in variables.native[i] || variables.carrier[?r].orValue(-1) == i,
          variables.requests[i][r] + (variables.carrier[?r].orValue(-1) == i
            ? [0, int(variables.podLevel[r] - variables.lastingRequests[r])].max()
            : 0)))
    - name: claimPatches
      expression: >
        variables.claims.transformList(i, claim, "cpu" in claim, {
          "container": string(variables.containers[i].path),
          "name": "ebbd~1batch-cpu",
          "amount": string(claim.cpu)
        }) +
        variables.claims.transformList(i, claim, "memory" in claim, {
          "container": string(variables.containers[i].path),
          "name": "ebbd~1batch-memory",
          "amount": claim.memory % 1048576 == 0 ? string(claim.memory / 1048576) + "Mi" : string(claim.memory)
        })

    # The pod's own limits, by r, as native quantities. With only a request, its containers' limits still have to fit.
    - name: podCeiling
      expression: >
        variables.scale.transformMap(r, scale,
          r in variables.podLimits || r in variables.annotated[?"ebbd/limits"].orValue({}) || r in variables.podLevel,
          r in variables.podLimits ? variables.podLimits[r] :
          r in variables.annotated[?"ebbd/limits"].orValue({}) ? variables.annotated["ebbd/limits"][r] :
          variables.peakLimits[r] <= variables.podLevel[r] ? variables.podRequests[r] :
          dyn(string(variables.peakLimits[r]) + (r == "cpu" ? "m" : "")))
    # The limits to write, by annotation and r. Under a pod's limit a request is no limit, so an equal one is kept too.
    - name: containerCeilings
      expression: >
        variables.containers.transformMapEntry(i, c, {
          c.annotation: c.limits.transformMap(r, limit,
            r in variables.native[i] &&
              (r in variables.podCeiling || quantity(limit).isGreaterThan(quantity(c.requests[r]))),
            limit)
        })
    - name: ceilings
      expression: >
        variables.containerCeilings.transformList(key, limits, {"key": dyn(key), "limits": dyn(limits)}) +
        (has(object.spec.resources) ? [{"key": dyn("ebbd/limits"), "limits": dyn(variables.podCeiling)}] : [])
    # One container without a limit leaves the pod without, which is "0".
    - name: memoryLimit
      expression: >
        variables.podCeiling[?"memory"].orValue(
          variables.limits.all(limit, limit.memory > 0) ? string(variables.peakLimits.memory) : "0")

  mutations:
    # ebbd knows a batch pod by the label, even if it requests nothing.
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          (has(object.metadata.labels) ? [] : [JSONPatch{op: "add", path: "/metadata/labels", value: {}}]) +
          [JSONPatch{op: "add", path: "/metadata/labels/ebbd~1batch", value: "true"}]

    # The Priority plugin has filled in the value and the preemption policy, and refuses any that differ from the
    # class. It runs again after a mutation, and then fills them in from the new class.
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          object.spec.?priority.orValue(0) < 0 || object.spec.?priorityClassName.orValue("") == "ebbd-batch" ? [] :
          [JSONPatch{op: "add", path: "/spec/priorityClassName", value: "ebbd-batch"}] +
          (has(object.spec.priority) ? [JSONPatch{op: "remove", path: "/spec/priority"}] : []) +
          (has(object.spec.preemptionPolicy) ? [JSONPatch{op: "remove", path: "/spec/preemptionPolicy"}] : [])

    # Kubelet sizes an in-memory volume by native limits, and without them offers the whole node's memory.
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          object.spec.?volumes.orValue([]).transformList(v, volume,
            volume.?emptyDir.?medium.orValue("") == "Memory" && quantity(variables.memoryLimit).isGreaterThan(quantity("0")) &&
              (volume.emptyDir.?sizeLimit.orValue("0") == "0" ||
                quantity(volume.emptyDir.sizeLimit).isGreaterThan(quantity(variables.memoryLimit))),
            JSONPatch{op: "add", path: "/spec/volumes/" + string(v) + "/emptyDir/sizeLimit", value: variables.memoryLimit})

    # Limits go into annotations. An annotation keeps what it already says of the other resource.
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}]) +
          variables.ceilings.filter(each, size(each.limits) > 0).map(each, JSONPatch{
            op: "add",
            path: "/metadata/annotations/" + jsonpatch.escapeKey(each.key),
            value: ["cpu", "memory"]
              .filter(r, r in each.limits || variables.annotated[?each.key][?r].hasValue())
              .map(r, r + "=" + string(r in each.limits ? each.limits[r] : variables.annotated[each.key][r]))
              .join(",")
          })

    # Native resources go and batch resources come, in one step: the API server fills in defaults between steps.
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          variables.containers.map(c, JSONPatch{
            op: "add",
            path: c.path + "/resources/requests",
            value: c.requests.transformMap(name, amount, !(name in variables.scale), amount)
          }) +
          variables.containers.map(c, JSONPatch{
            op: "add",
            path: c.path + "/resources/limits",
            value: c.limits.transformMap(name, amount, !(name in variables.scale), amount)
          }) +
          variables.claimPatches.map(p, JSONPatch{op: "add", path: p.container + "/resources/requests/" + p.name, value: p.amount}) +
          variables.claimPatches.map(p, JSONPatch{op: "add", path: p.container + "/resources/limits/" + p.name, value: p.amount}) +
          ["cpu", "memory"].filter(r, r in variables.podRequests).map(r, JSONPatch{op: "remove", path: "/spec/resources/requests/" + r}) +
          ["cpu", "memory"].filter(r, r in variables.podLimits).map(r, JSONPatch{op: "remove", path: "/spec/resources/limits/" + r})

    # An empty field would still say that the pod has pod-level resources.
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          has(object.spec.resources) && !has(object.spec.resources.requests) && !has(object.spec.resources.limits)
            ? [JSONPatch{op: "remove", path: "/spec/resources"}]
            : []
